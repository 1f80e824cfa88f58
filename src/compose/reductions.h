#pragma once

#include "compose/expr.h"

// Reductions that are no primitives, and what is built on them. Reduced axes stay, with size 1.
namespace kiln {

Expr sum(const Expr& x, const Axes& axes);
Expr mean(const Expr& x, const Axes& axes);
Expr euclidean_norm(const Expr& x, const Axes& axes);
Expr log_sum_exp(const Expr& x, const Axes& axes);
// The same for an `x` whose maximum over `axes` is 0. It is precise even where the result is tiny.
Expr log_sum_exp_of_shifted(const Expr& x, const Axes& axes);

enum class Tie : uint8_t { First, Last };

// The i64 position of the Min or Max. NaN beats every number.
Expr position_of(Reduction extreme, const Expr& x, int axis, Tie tie);
// 1 at the first maximum, and 0 elsewhere.
Expr mark_first_maximum(const Expr& x, int axis);

Expr softmax(const Expr& x, const Axes& axes);
Expr log_softmax(const Expr& x, const Axes& axes);

// `x` with mean 0 and variance 1 over some axes, and the statistics that took it there.
struct Standardized {
  Expr value;
  Expr mean;
  Expr variance;
  Expr inverse_deviation;
};

Standardized standardize(const Expr& x, const Axes& axes, double epsilon);

// 1 / sqrt(mean(x * x) + epsilon)
Expr inverse_rms(const Expr& x, const Axes& axes, double epsilon);

}  // namespace kiln
