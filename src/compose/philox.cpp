#include "compose/philox.h"

#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/random.h"
#include "compose/shapes.h"

// Every 32-bit word is held in a u64, where products of two have room.
namespace kiln {
namespace {

Expr low_word(const Expr& x) { return x & 0xffffffff; }
Expr high_word(const Expr& x) { return Expr::apply(Fn::ShiftRight, {x, 32}); }
Expr joined(const Expr& low, const Expr& high) {
  return low | Expr::apply(Fn::ShiftLeft, {high, 32});
}

// The four words that lie `offset` blocks into the stream.
std::array<Expr, 4> block(const Philox& stream, const Expr& offset) {
  const Expr low = stream.counter_low + offset;
  const Expr high = stream.counter_high + (low < offset).cast(DType::U64);
  std::array<Expr, 4> x = {low_word(low), high_word(low), low_word(high), high_word(high)};
  for (int round = 0; round < 10; ++round) {
    const Expr first_key = low_word(low_word(stream.key) + round * double{0x9e3779b9});
    const Expr second_key = low_word(high_word(stream.key) + round * double{0xbb67ae85});
    const Expr first = x[0] * 0xd2511f53;
    const Expr second = x[2] * 0xcd9e8d57;
    x = {high_word(second) ^ x[1] ^ first_key, low_word(second),
         high_word(first) ^ x[3] ^ second_key, low_word(first)};
  }
  return x;
}

// Takes an element of each vector in turn, until it has `count`.
Expr interleaved(const std::vector<Expr>& vectors, const Dim& count) {
  Builder& b = vectors[0].builder();
  Values columns;
  for (const Expr& x : vectors) columns.push_back(unsqueeze(b, x, {1}));
  const Value all = b.reshape(b.concat(columns, 1), {vectors[0].dim(0) * std::ssize(vectors)});
  return {b, b.slice(all, 0, 0, count)};
}

// Every second element of a vector.
Expr alternate(const Expr& x, int first, const Dim& count) {
  Builder& b = x.builder();
  return {b, squeeze(b, b.slice(x.reshape({count, 2}), 1, first, 1), {1})};
}

Expr words(const Philox& stream, const Dim& count) {
  Builder& b = stream.key.builder();
  const auto x = block(stream, positions(b, floor_div(count + 3, 4), 0, 1).cast(DType::U64));
  return interleaved({x.begin(), x.end()}, count);
}

Dim count_of(const Philox& stream, const Shape& shape) {
  require_non_negative(stream.key.builder(), "shape", shape);
  return element_count(shape);
}

}  // namespace

Philox Philox::from_entropy(Builder& b) {
  const Expr key = (draw(b, Distribution::Uniform, {DType::F64, {}}, {}) * 0x1p53).cast(DType::U64);
  return {key, key.like(0), key.like(0)};
}

Philox Philox::from_scrambled(const Expr& seed, const Expr& seed2) {
  const Expr key = joined(seed.like(0x3ec8f720), seed.like(0x02461e29));
  const auto x = block({key, seed, seed2}, seed.like(0));
  return {joined(x[0], x[1]), seed.like(0), joined(x[2], x[3])};
}

// The low bits fill the mantissa.
Expr Philox::uniform(const Type& type) const {
  if (!is_float(type.dtype)) fail("this draws floats, not {}", name(type.dtype));
  const Dim count = count_of(*this, type.shape);
  const bool is_double = type.dtype == DType::F64;
  Expr bits = words(*this, is_double ? count * 2 : count);
  if (is_double) bits = joined(alternate(bits, 1, count), alternate(bits, 0, count));
  const double steps = std::ldexp(1, digits(type.dtype) - 1);
  const Expr real = (bits & (steps - 1)).cast(is_double ? DType::F64 : DType::F32);
  return (real * (1 / steps)).cast(type.dtype).reshape(type.shape);
}

Expr Philox::integers(const Shape& shape, const Expr& low, const Expr& limit) const {
  const Dim count = count_of(*this, shape);
  const bool is_long = bit_width(low.dtype()) == 64;
  Expr bits = words(*this, is_long ? count * 2 : count);
  if (is_long) bits = joined(alternate(bits, 0, count), alternate(bits, 1, count));
  const Expr range = limit.cast(DType::U64) - low.cast(DType::U64);
  return (low + (bits % range).cast(low.dtype())).reshape(shape);
}

// The Box-Muller transform.
Expr Philox::normal(const Type& type) const {
  if (!is_float(type.dtype)) fail("this draws floats, not {}", name(type.dtype));
  const Dim count = count_of(*this, type.shape);
  const Dim pairs = floor_div(count + 1, 2);
  const Expr u = uniform({type.dtype == DType::F64 ? DType::F64 : DType::F32, {pairs * 2}});
  const Expr radius = sqrt(-2 * log(max(alternate(u, 0, pairs), 1e-7)));
  const Expr angle = alternate(u, 1, pairs) * (2 * std::numbers::pi);
  const Expr sine = Expr::apply(Fn::Sin, {angle});
  const Expr cosine = Expr::apply(Fn::Cos, {angle});
  return interleaved({radius * sine, radius * cosine}, count).cast(type.dtype).reshape(type.shape);
}

// Inverts the distribution function by Newton's method, which approaches from the side of 0.
Expr Philox::truncated_normal(const Type& type) const {
  if (!is_float(type.dtype)) fail("this draws floats, not {}", name(type.dtype));
  const Expr u = uniform({type.dtype == DType::F64 ? DType::F64 : DType::F32, type.shape});
  const Expr target = (u * 2 - 1) * std::erf(std::numbers::sqrt2);
  Expr x = u.like(0);
  for (int step = 0; step < 7; ++step)
    x = x + (target - erf(x)) * exp(x * x) * (0.5 / std::numbers::inv_sqrtpi);
  return clamp(x * std::numbers::sqrt2, -2, 2).cast(type.dtype);
}

}  // namespace kiln
