#include "ops/block_matmul.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "base/error.h"
#include "ops/constant_ops.h"
#include "ops/pointwise.h"
#include "ops/rules.h"

namespace kiln {
namespace {

void normalise(std::span<float> row, const float* norm_weights, float epsilon) {
  const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
  const float factor =
      1 / std::sqrt(static_cast<float>(squares / static_cast<double>(row.size())) + epsilon);
  for (float& x : row) x = x * factor * *norm_weights++;
}

// Rounds the block to whole steps, and gives the size of one.
float round_to_steps(std::span<float> block) {
  float largest = 0;
  for (const float x : block) largest = std::isnan(x) ? x : std::max(largest, std::abs(x));
  const float inverse = largest > BlockMatMul::kSmallest ? BlockMatMul::kLevels / largest : 0;
  for (float& x : block) x = std::nearbyint(x * inverse);
  return largest / BlockMatMul::kLevels;
}

}  // namespace

void BlockMatMul::fields(Fields& f) const {
  f.add("bits", int64_t{bits});
  f.add("block", block);
  f.add("columns", columns);
  if (has_zero_points) f.add("zero_points", 1);
  if (epsilon) f.add("epsilon", format("{}", *epsilon));
  if (!rounds_rows) f.add("rounded", 1);
}

Types BlockMatMul::infer(const Types& inputs) const {
  expect_operands(kName, inputs, norm_weights() + (epsilon ? 1 : 0));
  Type result = inputs[kRows];
  const Dim groups = ceil_div(columns, kGroup);
  const Dim blocks = inputs[kScales].shape.at(1);
  if (result.dtype != DType::F32 || result.rank() < 2 ||
      !may_agree(ceil_div(result.shape.back(), block), blocks) ||
      inputs[kWeights] !=
          Type{DType::U8, {groups, blocks * words_in_block(), kGroup, kWordBytes}}) {
    fail("{} cannot multiply {} by {}", kName, to_string(result), to_string(inputs[kWeights]));
  }
  result.shape.back() = columns;
  return {result};
}

void BlockMatMul::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const int64_t depth = e.input(kRows).sizes().back();
  const int64_t blocks = e.input(kScales).sizes()[1];
  const auto* weights = e.input(kWeights).data<uint8_t>();
  const Tensor scales = evaluated(Cast{DType::F32}, {e.input(kScales)});
  const auto* zero_points = has_zero_points ? e.input(kZeroPoints).data<uint8_t>() : nullptr;
  const auto product = [&](std::span<const float> steps, int64_t index, int64_t column) {
    const int64_t line = column / kGroup * blocks + index;
    const int64_t place = line * kGroup + column % kGroup;
    const int zero = has_zero_points ? zero_points[place] : 1 << (bits - 1);
    double sum = 0;
    for (int64_t i = 0; i < block; ++i) {
      const int64_t byte = i * bits / 8;
      const int64_t word = (line * words_in_block() + byte / kWordBytes) * kGroup + column % kGroup;
      const int quant =
          weights[word * kWordBytes + byte % kWordBytes] >> (i * bits % 8) & ((1 << bits) - 1);
      sum += steps[i] * static_cast<float>(quant - zero);
    }
    return sum * scales.data<float>()[place];
  };

  for (int64_t row = 0; row * columns < result.count(); ++row) {
    std::vector<float> x(blocks * block);
    std::copy_n(e.input(kRows).data<float>() + row * depth, depth, x.begin());
    if (epsilon)
      normalise(std::span(x).first(depth), e.input(norm_weights()).data<float>(), *epsilon);
    std::vector<double> sums(columns);
    for (int64_t index = 0; index < blocks; ++index) {
      const std::span steps = std::span(x).subspan(index * block, block);
      const float step = rounds_rows ? round_to_steps(steps) : 1;
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += product(steps, index, column) * step;
    }
    std::ranges::copy(sums, result.mutable_data<float>() + row * columns);
  }
}

}  // namespace kiln
