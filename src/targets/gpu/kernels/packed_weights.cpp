#include "targets/gpu/kernels/packed_weights.h"

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "ir/deferred.h"
#include "ops/constant_ops.h"
#include "ops/halves.h"
#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

constexpr int kGroup = PackedWeights::kGroup;

// [rows, columns] as [groups, rows / kUnit, 16, kUnit]. The last row and column fill up the rest.
template <class T, int kUnit>
View in_groups(const Tensor& matrix) {
  const int64_t rows = matrix.sizes()[0];
  const int64_t columns = matrix.sizes()[1];
  const int64_t units = ceil_div(rows, kUnit).constant();
  const int64_t groups = ceil_div(columns, kGroup).constant();
  const auto write = [=](const Part& /*all*/, Tensor& out) {
    const Tensor in_memory = read_all(matrix);
    for (int64_t row = 0; row < units * kUnit; ++row) {
      const T* from =
          reinterpret_cast<const T*>(in_memory.data()) + std::min(row, rows - 1) * columns;
      T* to = reinterpret_cast<T*>(out.mutable_data()) + row / kUnit * kGroup * kUnit + row % kUnit;
      for (int64_t column = 0; column < groups * kGroup; ++column) {
        to[(column / kGroup * units * kGroup + column % kGroup) * kUnit] =
            from[std::min(column, columns - 1)];
      }
    }
  };
  return constant_view(
      deferred(matrix.dtype(), {groups, units, kGroup, kUnit},
               {format("{} columns in groups, by {}", columns, kUnit), {matrix}, write}));
}

View scales_in_groups(const Tensor& scales) {
  const DType narrowest = narrowest_exact_type(scales);
  return is_half(narrowest) ? in_groups<uint16_t, 1>(folded(Cast{narrowest}, {scales}))
                            : in_groups<float, 1>(scales);
}

// Loads the bits of a unit of each of `count` columns, from [groups, units, 16, ...].
Lanes load_units(Kernel& k, const View& table, const Term& column, const Term& unit, int count,
                 const Term& is_inside) {
  const int64_t bytes = table.shape[3].constant() * size_of(table.dtype());
  const DType dtype = bytes == 4 ? DType::U32 : bytes == 2 ? DType::U16 : DType::U8;
  const Pointer start{spell("((GLOBAL const $*)$)", name(dtype), k.pointer(table).name), dtype};
  const Term line = column / kGroup * k.size(table.shape[1]) + unit;
  return k.load(start + k.let(line * kGroup + column % kGroup), count, is_inside);
}

}  // namespace

PackedWeights::Word PackedWeights::declare(Kernel& k) const {
  return {k.variable(DType::U32, 0), k.variable(DType::U32, 0),
          zero_points ? k.variable(DType::U32, 0) : zero_point};
}

void PackedWeights::load(Kernel& k, std::span<const Word> to, const Term& first_column,
                         const Term& index, const Term& is_inside) const {
  const auto fill = [&](Term Word::* part, const View& table, const Term& unit) {
    const int count = static_cast<int>(to.size());
    const Lanes loaded = load_units(k, table, first_column, unit, count, is_inside);
    for (int i = 0; i < count; ++i) k.line("$ = $;", to[i].*part, loaded[i]);
  };
  const Term in_block = scales.shape[1] == 1 ? 0 : index / (block / values_in_word());
  fill(&Word::quants, quants, index);
  fill(&Word::scale, scales, in_block);
  if (zero_points) fill(&Word::zero_point, *zero_points, in_block);
}

// Converting an integer is slow on a GPU. So a value is masked where it lies, and given the
// exponent at which its lowest bit counts 1. Subtracting the zero point in that form is exact.
Lanes PackedWeights::unscaled(Kernel& k, const Word& word) const {
  const int mask = (1 << bits) - 1;
  Lanes values;
  for (int bit = 0; bit < 32; bit += bits) {
    const int shift = bit % 16;
    const auto exponent = std::bit_cast<uint32_t>(static_cast<float>(1 << (23 - shift)));
    const Term value = levels
                           ? spell("$[$ >> $ & $]", k.pointer(*levels).name, word.quants, bit, mask)
                           : spell("f32_from_bits(masked_or($ >> $, $, $)) - f32_from_bits($)",
                                   word.quants, bit - shift, mask << shift, exponent,
                                   word.zero_point * (1 << shift) + exponent);
    values.push_back(k.let(DType::F32, value));
  }
  return values;
}

Term PackedWeights::scale(Kernel& k, const Word& word) const {
  return k.let(DType::F32, spell("$_from_bits($)", name(scales.dtype()), word.scale));
}

PackedWeights packed_weights(const BlockMatMul& op, const std::vector<View>& operands) {
  return {.bits = op.bits,
          .block = op.block,
          .columns = op.columns,
          .quants = operands[BlockMatMul::kWeights],
          .scales = operands[BlockMatMul::kScales],
          .zero_points =
              op.has_zero_points ? std::optional(operands[BlockMatMul::kZeroPoints]) : std::nullopt,
          .zero_point = 1 << (op.bits - 1)};
}

PackedWeights packed_weights(const WeightOnlyMatMul& op, const std::vector<View>& operands) {
  const auto matrix = [&](size_t index) {
    return operands[index].buffer->contents.reshaped(to_sizes(operands[index].shape));
  };
  PackedWeights weights{.bits = op.bits,
                        .block = op.block,
                        .columns = operands[1].shape[1].constant(),
                        .quants = in_groups<uint8_t, BlockMatMul::kWordBytes>(matrix(1)),
                        .scales = scales_in_groups(matrix(2))};
  const Tensor zero_points = matrix(3);
  if (zero_points.count() == 1) {
    weights.zero_point = *zero_points.data<uint8_t>();
  } else {
    weights.zero_points = in_groups<uint8_t, 1>(zero_points);
  }
  if (!op.levels.empty()) {
    weights.levels = constant_view(
        Tensor::from_doubles(DType::F32, {std::ssize(op.levels)},
                             std::vector<double>(op.levels.begin(), op.levels.end())));
  }
  return weights;
}

}  // namespace kiln::gpu
