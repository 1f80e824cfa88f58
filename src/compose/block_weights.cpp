#include "compose/block_weights.h"

#include <cstring>

#include "base/format.h"
#include "compose/bits.h"
#include "compose/linear.h"
#include "compose/quantization.h"
#include "compose/shapes.h"
#include "ir/deferred.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/halves.h"

namespace kiln {
namespace {

constexpr int64_t kGroup = BlockMatMul::kGroup;

// Each row of `rows` is `units` pieces of kBytes. Past the last row come zeros.
template <int64_t kBytes>
void interleave(const Tensor& rows, int64_t units, Tensor& out) {
  const std::byte* from = rows.data();
  const int64_t count = rows.sizes()[0];
  if (count % kGroup != 0) std::memset(out.mutable_data(), 0, out.byte_count());
  for (int64_t row = 0; row < count; ++row) {
    std::byte* to = out.mutable_data() + (row / kGroup * units * kGroup + row % kGroup) * kBytes;
    for (int64_t i = 0; i < units; ++i, from += kBytes)
      std::memcpy(to + i * kGroup * kBytes, from, kBytes);
  }
}

// [rows, units * unit] as [groups, units, 16, unit].
Tensor grouped(const Tensor& matrix, int64_t unit) {
  const int64_t rows = matrix.sizes()[0];
  const int64_t units = matrix.sizes()[1] / unit;
  const int64_t bytes = unit * size_of(matrix.dtype());
  const auto write = [=](const Part& groups, Tensor& out) {
    const int64_t first = groups.start * kGroup;
    const Tensor part =
        read_part(matrix, {0, first, std::min(groups.count * kGroup, rows - first)});
    (bytes == 4 ? interleave<4> : bytes == 2 ? interleave<2> : interleave<1>)(part, units, out);
  };
  return deferred(matrix.dtype(), {ceil_div(rows, kGroup).constant(), units, kGroup, unit},
                  {format("{} rows in groups", rows), {matrix}, write, Recipe::Parts::Leading});
}

// As [columns, length].
Expr ungrouped(Builder& b, Value x, const Dim& columns) {
  const Value rows =
      b.reshape(b.transpose(x, {0, 2, 1, 3}), {x.dim(0) * kGroup, x.dim(1) * x.dim(3)});
  return {b, b.slice(rows, 0, 0, columns)};
}

}  // namespace

Value grouped_words(Builder& b, Value bytes) {
  return b.constant(grouped(*constant_of(bytes), BlockMatMul::kWordBytes));
}

Value grouped_scales(Builder& b, Value scales) {
  Tensor matrix = *constant_of(scales);
  const DType narrowest =
      matrix.dtype() == DType::F32 ? narrowest_exact_type(matrix) : matrix.dtype();
  if (narrowest != matrix.dtype()) matrix = folded(Cast{narrowest}, {matrix});
  return b.constant(grouped(matrix, 1));
}

Value grouped_zero_points(Builder& b, Value zero_points) {
  return b.constant(grouped(*constant_of(zero_points), 1));
}

Expr take_grouped(const Expr& indices, Value grouped) {
  Builder& b = indices.builder();
  const Expr row = indices.reshape({element_count(indices.shape()), 1, 1, 1});
  const Expr rows(b, b.gather(grouped, {0, 2}, {row / Dim(kGroup), row % Dim(kGroup)}));
  return rows.reshape(joined(indices.shape(), {grouped.dim(1) * grouped.dim(3)}));
}

Expr rounded_in_blocks(const Expr& x, int64_t block, const Dim& blocks) {
  Builder& b = x.builder();
  const int last = x.rank() - 1;
  Shape shape = x.shape();
  Shape after(x.rank(), 0);
  after[last] = blocks * block - shape[last];
  const Expr padded(b, b.pad(x, Shape(x.rank(), 0), after, x.like(0)));
  shape[last] = blocks;
  const Expr by_block = padded.reshape(joined(shape, {block}));
  const Expr largest = abs(by_block).reduce(Reduction::Max, {last + 1});
  const Expr inverse = select(largest > BlockMatMul::kSmallest, BlockMatMul::kLevels / largest, 0);
  return (round(by_block * inverse) * (largest / BlockMatMul::kLevels)).reshape(padded.shape());
}

Value spell_block_matmul(Builder& b, const BlockMatMul& op, const Values& inputs) {
  const Dim blocks = inputs[BlockMatMul::kScales].dim(1);
  const auto by_block = [&](size_t index) {
    return unsqueeze(b, ungrouped(b, inputs[index], op.columns), {2});
  };
  const Value zero_point = op.has_zero_points ? by_block(BlockMatMul::kZeroPoints)
                                              : b.scalar(DType::U8, 1 << (op.bits - 1));
  const Expr quants = split_bytes(ungrouped(b, inputs[BlockMatMul::kWeights], op.columns), op.bits);
  const Expr weights = dequantize(quants.reshape({op.columns, blocks, op.block}),
                                  {by_block(BlockMatMul::kScales), zero_point});
  return b.matmul(rounded_in_blocks({b, inputs[BlockMatMul::kRows]}, op.block, blocks),
                  transpose_matrices(b, weights.reshape(quants.shape())));
}

}  // namespace kiln
