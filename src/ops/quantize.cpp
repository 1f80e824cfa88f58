#include "ops/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/small_float.h"
#include "ops/pointwise.h"
#include "ops/rules.h"
#include "ops/walk.h"
#include "ops/wide.h"

namespace kiln {
namespace {

void expect_f32(std::string_view op, std::string_view what, const Type& x) {
  if (x.dtype != DType::F32) fail("{} takes {} of f32, but has {}", op, what, to_string(x));
}

Shape result_shape(std::string_view op, const Types& inputs) {
  expect_operands(op, inputs, 3);
  expect_f32(op, "a scale", inputs[1]);
  const DType quants = inputs[2].dtype;
  if (is_float(quants) ? !is_storage_only(quants) : quants == DType::Bool || size_of(quants) > 4) {
    fail("{} is no type for quantised numbers", name(quants));
  }
  return broadcast_shape({inputs[0].shape, inputs[1].shape, inputs[2].shape});
}

// Fills `result` with formula(x, scale, zero point), worked out in f32.
template <class Formula>
void apply(const Tensors& inputs, Tensor& result, Formula formula) {
  std::vector<Placement> placements;
  for (const Tensor& input : inputs) placements.push_back(broadcasting(input.sizes()));
  std::array<std::array<double, kChunk>, 3> operands{};
  auto& [x, scale, zero_point] = operands;
  int64_t written = 0;
  for (Walk walk(result.sizes(), placements, kChunk); !walk.done(); walk.next()) {
    for (size_t k = 0; k < operands.size(); ++k) {
      load(inputs[k], walk.offset(k), walk.stride(k), walk.length(), operands[k].data());
    }
    for (int64_t i = 0; i < walk.length(); ++i) {
      x[i] = formula(static_cast<float>(x[i]), static_cast<float>(scale[i]),
                     static_cast<float>(zero_point[i]));
    }
    store(x.data(), walk.length(), result, written);
    written += walk.length();
  }
}

}  // namespace

void Quantize::fields(Fields& f) const { f.add("saturate", int64_t{saturate}); }

Types Quantize::infer(const Types& inputs) const {
  Shape shape = result_shape(kName, inputs);
  expect_f32(kName, "numbers", inputs[0]);
  return {{inputs[2].dtype, std::move(shape)}};
}

void Quantize::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const bool is_whole = is_integer(result.dtype());
  const float limit = saturate && !is_whole ? small_float(result.dtype()).limit() : INFINITY;
  apply(e.inputs(), result, [&](float x, float scale, float zero_point) {
    const float steps = x / scale;
    return std::clamp((is_whole ? std::nearbyint(steps) : steps) + zero_point, -limit, limit);
  });
}

void Dequantize::fields(Fields& /*f*/) const {}

Types Dequantize::infer(const Types& inputs) const {
  Shape shape = result_shape(kName, inputs);
  expect_same_dtype(kName, inputs[0], inputs[2]);
  return {{DType::F32, std::move(shape)}};
}

void Dequantize::evaluate(Evaluation& e) const {
  apply(e.inputs(), checked_output(*this, e),
        [](float x, float scale, float zero_point) { return (x - zero_point) * scale; });
}

}  // namespace kiln
