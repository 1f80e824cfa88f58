#include "compose/reductions.h"

#include "compose/indexing.h"
#include "compose/math.h"

// These are spelled as targets fuse them best: every step on the shape of `x`, and one division
// for each row, not for each element.
namespace kiln {

Expr sum(const Expr& x, const Axes& axes) { return x.reduce(Reduction::Sum, axes); }

Expr mean(const Expr& x, const Axes& axes) {
  const Dim count = element_count(permuted(x.shape(), axes));
  const Expr total = sum(widened(x), axes);
  if (!is_float(x.dtype())) return total / count;
  return (total * (1 / total.like(count))).cast(x.dtype());
}

Expr euclidean_norm(const Expr& x, const Axes& axes) {
  const Expr real = as_real(x);
  return sqrt(sum(real * real, axes)).cast(x.dtype());
}

Expr log_sum_exp(const Expr& x, const Axes& axes) {
  const Expr real = as_real(x);
  const Expr largest = real.reduce(Reduction::Max, axes);
  const Expr shift = select(is_finite(largest), largest, 0);
  return (log(sum(exp(real - shift), axes)) + shift).cast(x.dtype());
}

Expr position_of(Reduction extreme, const Expr& x, int axis, Tie tie) {
  Builder& b = x.builder();
  Expr is_best = equal(x, x.reduce(extreme, {axis}));
  if (is_float(x.dtype())) is_best = is_best | is_nan(x);
  const Expr i = positions(b, x.dim(axis), axis, x.rank());
  if (tie == Tie::Last) return select(is_best, i, -1).reduce(Reduction::Max, {axis});
  return select(is_best, i, x.dim(axis)).reduce(Reduction::Min, {axis});
}

Expr mark_first_maximum(const Expr& x, int axis) {
  const Expr best = position_of(Reduction::Max, x, axis, Tie::First);
  return equal(positions(x.builder(), x.dim(axis), axis, x.rank()), best).cast(x.dtype());
}

Expr softmax(const Expr& x, const Axes& axes) {
  const Expr wide = widened(x);
  const Expr e = exp(wide - wide.reduce(Reduction::Max, axes));
  return (e * (1 / sum(e, axes))).cast(x.dtype());
}

// The sum leaves out the 1 that the maximum gives, which would swamp small terms.
Expr log_sum_exp_of_shifted(const Expr& x, const Axes& axes) {
  const Expr is_maximum = equal(x, 0);
  const Expr ties = sum(is_maximum.cast(x.dtype()), axes) - 1;
  return log1p(ties + sum(select(is_maximum, 0, exp(x)), axes));
}

Expr log_softmax(const Expr& x, const Axes& axes) {
  const Expr wide = widened(x);
  const Expr shifted = wide - wide.reduce(Reduction::Max, axes);
  return (shifted - log_sum_exp_of_shifted(shifted, axes)).cast(x.dtype());
}

Standardized standardize(const Expr& x, const Axes& axes, double epsilon) {
  const Expr centre = mean(x, axes);
  const Expr d = x - centre;
  const Expr variance = mean(d * d, axes);
  const Expr inverse_deviation = 1 / sqrt(variance + epsilon);
  return {d * inverse_deviation, centre, variance, inverse_deviation};
}

Expr inverse_rms(const Expr& x, const Axes& axes, double epsilon) {
  return 1 / sqrt(mean(x * x, axes) + epsilon);
}

}  // namespace kiln
