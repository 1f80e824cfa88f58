#include "compose/bits.h"

#include <numeric>

#include "base/bits.h"
#include "base/format.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "ir/deferred.h"
#include "ops/constant.h"

namespace kiln {
namespace {

// Whole models keep their weights this way, which is too much for folding op by op.
Value split_constant(Builder& b, const Tensor& bytes, int width, const Shape& shape) {
  const Sizes sizes = to_sizes(shape);
  const auto write = [bytes, width](const Part& /*all*/, Tensor& out) {
    unpack_bits(read_all(bytes).data<uint8_t>(), width, out.count(), out.mutable_data<uint8_t>());
  };
  return b.constant(deferred(DType::U8, sizes, {format("split {}", width), {bytes}, write}));
}

}  // namespace

Expr bitcast(const Expr& x, DType to) {
  return x.dtype() == to ? x : Expr(x.builder(), x.builder().add(Bitcast{to}, {x}));
}

Expr shift_left(const Expr& x, const Expr::Operand& count) {
  return Expr::apply(Fn::ShiftLeft, {x, count});
}

Expr shift_right(const Expr& x, const Expr::Operand& count) {
  return Expr::apply(Fn::ShiftRight, {x, count});
}

Expr regroup_bits(const Expr& x, int axis, int from, int to, const Dim& count) {
  Builder& b = x.builder();
  // How many of the old numbers a new one can touch.
  const int reach = (to + 2 * from - std::gcd(from, to) - 1) / from;
  const Shape none(x.rank(), 0);
  Shape after = none;
  after[axis] = reach - 1;
  const Value padded = b.pad(x, none, after, x.like(0));

  const Expr start = positions(b, count, 0, 1) * to;
  const Expr skipped(b, place_at(b, (start % from).cast(DType::U64), axis, x.rank()));
  const auto piece = [&](int k) {
    return Expr(b, take(b, padded, start / from + k, axis)).cast(DType::U64);
  };
  Expr bits = shift_right(piece(0), skipped);
  for (int k = 1; k < reach; ++k) bits = bits | shift_left(piece(k), k * from - skipped);
  return bits & shift_right(!bits.like(0), 64 - to);
}

Expr split_bytes(const Expr& bytes, int width, int64_t run) {
  if (width == 8) return bytes;
  Builder& b = bytes.builder();
  const int per_byte = 8 / width;
  Shape result = bytes.shape();
  result.back() *= per_byte;
  if (const Tensor* tensor = constant_of(bytes); tensor != nullptr && run == 1) {
    return {b, split_constant(b, *tensor, width, result)};
  }
  Shape runs = bytes.shape();
  runs.back() = floor_div(runs.back(), run);
  const Expr shifts = positions(b, per_byte, 0, 2, DType::U8) * width;
  const Expr quants = shift_right(bytes.reshape(joined(runs, {1, run})), shifts);
  return (quants & ((1 << width) - 1)).reshape(result);
}

}  // namespace kiln
