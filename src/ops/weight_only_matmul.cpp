#include "ops/weight_only_matmul.h"

#include <bit>

#include "ops/constant_ops.h"
#include "ops/matmul.h"
#include "ops/rules.h"

namespace kiln {

Type WeightOnlyMatMul::weights_type(int rank, const Dim& columns) const {
  Shape shape(rank - 2, 1);
  shape.insert(shape.end(), {depth, columns});
  return {DType::F32, shape};
}

void WeightOnlyMatMul::fields(Fields& f) const {
  f.add("bits", int64_t{bits});
  f.add("block", block);
  f.add("depth", depth);
  Sizes level_bits;
  for (const float level : levels) level_bits.push_back(std::bit_cast<uint32_t>(level));
  if (!levels.empty()) f.add("levels", level_bits);
}

Types WeightOnlyMatMul::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 4);
  return MatMul().infer({inputs[0], weights_type(inputs[0].rank(), inputs[1].shape[1])});
}

void WeightOnlyMatMul::evaluate(Evaluation& e) const {
  const auto* quants = e.input(1).data<uint8_t>();
  const auto* scales = e.input(2).data<float>();
  const auto* zero_points = e.input(3).data<uint8_t>();
  const int64_t columns = e.input(1).sizes()[1];
  const bool has_one_zero_point = e.input(3).count() == 1;
  Tensor weights(DType::F32, to_sizes(weights_type(e.input(0).rank(), columns).shape));
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t n = 0; n < columns; ++n) {
      const int byte = quants[k / values_in_byte() * columns + n];
      const int quant = byte >> k % values_in_byte() * bits & (1 << bits) - 1;
      const int64_t in_block = k / block * columns + n;
      const int steps = quant - zero_points[has_one_zero_point ? 0 : in_block];
      weights.mutable_data<float>()[k * columns + n] =
          (levels.empty() ? static_cast<float>(steps) : levels[quant]) * scales[in_block];
    }
  }
  e.set_output(0, evaluated(MatMul(), {e.input(0), weights}));
}

}  // namespace kiln
