#include "compose/reductions.h"

#include <algorithm>
#include <cmath>

#include "compose/indexing.h"
#include "compose/math.h"

// These are spelled as targets fuse them best: every step on the shape of `x`, and one division
// for each row, not for each element.
namespace kiln {
namespace {

// Rounds toward zero. No sum on the way wraps, since the mean itself always fits.
Expr integer_mean(const Expr& x, const Axes& axes, const Dim& count) {
  if (bit_width(x.dtype()) < 64) return (sum(x.cast(DType::I64), axes) / count).cast(x.dtype());
  const Expr remainders = sum(x % count, axes);
  const Expr whole = sum(x / count, axes) + remainders / count;
  const Expr rest = remainders % count;
  return select(equal(sign(whole) * sign(rest) + 1, 0), whole + sign(rest), whole);
}

// Rounds down. A step of Newton's method restores the digits that `estimate` lacks. The sum and the
// square may wrap, but their difference is small enough to be right, for norms of up to 2^56.
Expr integer_norm(const Expr& x, const Axes& axes, const Expr& estimate) {
  const Expr wide = x.cast(DType::I64);
  const Expr squares = sum(wide * wide, axes);
  Expr root = estimate.cast(DType::I64);
  root = root + floor_div(squares - root * root, 2 * root);
  root = select(squares - root * root < 0, root - 1, root);
  const double limit = std::ldexp(1, std::min(digits(x.dtype()), 56));
  return select(estimate < limit, root.cast(x.dtype()), estimate.cast(x.dtype()));
}

}  // namespace

Expr sum(const Expr& x, const Axes& axes) { return x.reduce(Reduction::Sum, axes); }

// A rounded reciprocal would miss the mean of equal elements, and a norm would magnify the rest.
Expr mean(const Expr& x, const Axes& axes) {
  const Dim count = element_count(permuted(x.shape(), axes));
  if (is_integer(x.dtype())) return integer_mean(x, axes, count);
  return (sum(widened(x), axes) / count).cast(x.dtype());
}

Expr euclidean_norm(const Expr& x, const Axes& axes) {
  const Expr real = as_real(x);
  const Expr norm = sqrt(sum(real * real, axes));
  return is_integer(x.dtype()) ? integer_norm(x, axes, norm) : norm.cast(x.dtype());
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
