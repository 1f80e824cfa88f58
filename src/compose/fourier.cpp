#include "compose/fourier.h"

#include <bit>
#include <numbers>

#include "base/error.h"
#include "compose/attention.h"
#include "compose/indexing.h"
#include "compose/shapes.h"

// The helpers transform the rows of [rows, length, parts]. `sign` is that of the exponent.
namespace kiln {
namespace {

// Up to this length, the table of a transform is small enough to become a constant.
constexpr int64_t kShort = 128;
// Beyond this, a table of length * length elements is too large to make in each run.
constexpr int64_t kLongestTable = 1024;

// cos(2 pi i / period) in f64, for i from 0 to count - 1.
Expr cosines(Builder& b, const Dim& count, const Dim& period, double harmonic = 1) {
  const Expr i = positions(b, count, 0, 1, DType::F64);
  return Expr::apply(Fn::Cos, {i * (2 * std::numbers::pi * harmonic) / period});
}

// The real part of i^quarters * exp(2 pi i * phase / period). Phases are reduced as integers, so
// that a large one loses nothing.
Expr wave(const Expr& phase, const Dim& period, const Expr::Operand& quarters, DType dtype) {
  Builder& b = phase.builder();
  const Dim finer = floor_mod(period, 4) == 0 ? 1 : 4;  // so that a quarter is whole steps
  const Dim steps = finer * period;
  const Expr circle = cosines(b, steps, steps).cast(dtype);
  const Expr step = phase * finer + phase.like(quarters) * floor_div(steps, 4);
  return {b, take(b, circle, step % steps, 0)};
}

// Multiplies complex numbers by exp(2 pi i * phase / period).
Expr turned(const Expr& x, const Expr& phase, const Dim& period) {
  Builder& b = x.builder();
  const Expr cosine = wave(phase, period, 0.0, x.dtype());
  return {b, rotate_pairs(b, x, cosine, wave(phase, period, -1.0, x.dtype()), Pairing::Halves)};
}

Expr resized(const Expr& x, int axis, const Dim& size) {
  Builder& b = x.builder();
  const Shape none(x.rank(), 0);
  Shape after = none;
  after[axis] = size - x.dim(axis);
  // The reshape spells the size as it was given, so that its factors can be seen.
  Shape shape = x.shape();
  shape[axis] = size;
  return {b, b.reshape(pad_or_crop(b, x, none, after, Border::Constant, x.like(0.0)), shape)};
}

Expr by_table(const Expr& x, const Dim& bins, int sign) {
  Builder& b = x.builder();
  const Dim inputs = x.dim(1) * x.dim(2);
  const Expr sample = positions(b, x.dim(1), 0, 4);
  const Expr part = positions(b, x.dim(2), 1, 4);
  const Expr phase = sample * sign * positions(b, bins, 2, 4);
  const Expr table = wave(phase, x.dim(1), part - positions(b, 2, 3, 4), x.dtype());
  const Expr rows = x.reshape({x.dim(0), inputs});
  return Expr(b, b.matmul(rows, table.reshape({inputs, 2 * bins}))).reshape({x.dim(0), bins, 2});
}

// The divisor by which to split a transform, or 1.
int64_t first_factor(const Dim& length) {
  if (!length.is_constant()) return floor_mod(length, kShort) == 0 ? kShort : 1;
  int64_t best = 1;
  for (int64_t factor = 2; factor * factor <= length.constant(); ++factor) {
    if (length.constant() % factor == 0) best = factor;
  }
  return length.constant() <= kShort ? 1 : best;
}

// The longest table that by_factors() needs.
int64_t longest_table(int64_t length) {
  const int64_t factor = first_factor(length);
  return factor == 1 ? length : std::max(longest_table(factor), longest_table(length / factor));
}

// Cooley and Tukey: with the samples as a p by q matrix, transform its columns, turn each element,
// and transform its rows.
Expr by_factors(const Expr& x, const Dim& bins, int sign) {
  Builder& b = x.builder();
  const Dim rows = x.dim(0);
  const Dim length = x.dim(1);
  const Dim p = first_factor(length);
  if (p == 1) return by_table(x, bins, sign);
  const Dim q = floor_div(length, p);
  const auto swapped = [&](const Expr& y) { return Expr(b, b.transpose(y, {0, 2, 1, 3})); };

  Expr y = swapped(x.reshape({rows, p, q, x.dim(2)})).reshape({rows * q, p, x.dim(2)});
  y = by_factors(y, p, sign).reshape({rows, q, p, 2});
  const Expr column = positions(b, q, 1, 4);
  y = swapped(turned(y, column * sign * positions(b, p, 2, 4), length));
  y = by_factors(y.reshape({rows * p, q, 2}), q, sign).reshape({rows, p, q, 2});
  return {b, b.slice(swapped(y).reshape({rows, length, 2}), 1, 0, bins)};
}

// Bluestein: since 2nk = n^2 + k^2 - (k - n)^2, a transform is a convolution, and that may be
// padded to a length which has factors.
Expr by_convolution(const Expr& x, const Dim& bins, int sign) {
  Builder& b = x.builder();
  const Dim length = x.dim(1);
  const Dim padded = length.is_constant()
                         ? static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length.constant()))
                         : kShort * ceil_div(2 * length, kShort);
  const auto chirped = [&](const Expr& y) {
    const Expr n = positions(b, y.dim(1), 1, 3);
    return turned(y, n * n * sign, 2 * length);
  };
  const Expr i = positions(b, padded, 1, 3);
  const Expr distance = min(i, padded - i);
  const Expr chirp =
      wave(distance * distance * -sign, 2 * length, -positions(b, 2, 2, 3), x.dtype());
  const Expr filter = by_factors(chirp, padded, -1) / padded;
  const Expr spectrum = by_factors(resized(chirped(resized(x, 2, 2)), 1, padded), padded, -1);
  const Values parts = split(b, filter, 2, {1, 1});
  const Expr product(b, rotate_pairs(b, spectrum, parts[0], parts[1], Pairing::Halves));
  return chirped(by_factors(product, bins, 1));
}

Expr transform(const Expr& x, const Dim& bins, int sign) {
  const Dim table = x.dim(1).is_constant() ? longest_table(x.dim(1).constant()) : x.dim(1);
  // Few rows do not repay the making of a long table, unless that is a constant.
  const Dim rows = table.is_constant() || !x.dim(0).from_inputs() ? kLongestTable : x.dim(0);
  const Dim longest = min(max(16 * rows, kShort), kLongestTable);
  const bool fits = !table.from_inputs() || x.builder().decide(at_most(table, longest), true);
  return fits ? by_factors(x, bins, sign) : by_convolution(x, bins, sign);
}

// With a fixed length the tables are constants, and making them takes longer than the transform of
// a row. Powers of two are the usual lengths, and so few that each can have a specialisation.
Dim fixed_if_power_of_two(Builder& b, const Dim& length) {
  if (!length.from_inputs()) return length;
  const Dim misfit = floor_mod(kMaxSize, max(length, 1)) + max(kShort / 2 - length, 0);
  return b.decide(equal(misfit, 0), false) ? b.known(length) : length;
}

// The upper bins of a real signal are the conjugates of the lower ones.
Expr whole_spectrum(const Expr& half, const Dim& length) {
  Builder& b = half.builder();
  const Expr bin = positions(b, length, 1, 3);
  const Expr mirror = length - bin;
  const Expr x(b, b.gather(half, {1}, {min(bin, mirror)}));
  const Expr is_imaginary = equal(positions(b, half.dim(2), 2, 3), 1);
  return select(is_imaginary & (mirror < bin), -x, x);
}

}  // namespace

Value fourier_transform(Builder& b, Value x, int axis, const Dim& samples, Fourier kind) {
  const Dim length = fixed_if_power_of_two(b, samples);
  const int last = x.rank() - 1;
  if (axis == last) fail("the last axis holds the parts of complex numbers, and has no transform");
  const Dim parts = x.dim(last);
  b.require(either(equal(parts, 1), equal(parts, 2)),
            "the last axis has size {}, but must have 1 (real) or 2 (complex)", {parts});
  b.require(at_least(length, 1), "a transform cannot have length {}", {length});
  if (length.lower() > kMaxSize) fail("a transform cannot have length {}", to_string(length));

  Axes order = all_axes(x.rank());
  std::swap(order[axis], order[last - 1]);
  const Shape outer = permuted(x.shape(), Axes(order.begin(), order.end() - 2));
  Expr y = widened({b, b.transpose(x, order)}).reshape({element_count(outer), x.dim(axis), parts});

  const Dim half = floor_div(length, 2) + 1;
  y = kind == Fourier::FromHalf ? whole_spectrum(resized(y, 1, half), length)
                                : resized(y, 1, length);
  const bool is_inverse = kind == Fourier::Inverse || kind == Fourier::FromHalf;
  y = transform(y, kind == Fourier::ToHalf ? half : length, is_inverse ? 1 : -1);
  if (kind == Fourier::FromHalf) y = resized(y, 2, 1);
  if (is_inverse) y = y / length;
  return b.transpose(y.cast(x.dtype()).reshape(joined(outer, {y.dim(1), y.dim(2)})), order);
}

Value frames_of(Builder& b, Value x, int axis, const Dim& length, const Dim& step) {
  b.require(at_least(step, 1), "frames cannot be {} apart", {step});
  b.require(at_least(length, 1), "frames cannot have length {}", {length});
  b.require(at_most(length, x.dim(axis)), "a frame of {} is longer than the signal, which has {}",
            {length, x.dim(axis)});
  const Expr start = positions(b, floor_div(x.dim(axis) - length, max(step, 1)) + 1, 0, 2) * step;
  return take(b, x, start + positions(b, length, 1, 2), axis);
}

Expr cosine_window(Builder& b, const Dim& count, const Dim& period,
                   const std::vector<double>& weights) {
  require_non_negative(b, "the size", {count});
  Expr total(b, b.scalar(DType::F64, weights[0]));
  for (int k = 1; k < std::ssize(weights); ++k)
    total = total + cosines(b, count, period, k) * weights[k];
  return total;
}

}  // namespace kiln
