#pragma once

#include "compose/expr.h"
#include "ops/random.h"

// Random numbers. See Random for what a seed promises.
namespace kiln {

Expr draw(Builder& b, Distribution distribution, const Type& type, const std::optional<Seed>& seed);

// For each row of a matrix of logits, the i64 positions of `samples` draws from its softmax.
Expr draw_classes(const Expr& logits, const Dim& samples, const std::optional<Seed>& seed);
// The same with a function that gives uniform numbers of the type that it is asked for.
Expr draw_classes(const Expr& logits, const Dim& samples,
                  const std::function<Expr(const Type&)>& uniform);

}  // namespace kiln
