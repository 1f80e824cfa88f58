#include "import/tflite/ops/layer.h"

#include "compose/shapes.h"
#include "import/tflite/quantization.h"
#include "ops/integer_ops.h"

namespace kiln::tflite {

Value bias_of(const Node& node, Builder& b, const Layer& layer) {
  const Value bias = node.optional_input(layer.bias);
  if (!bias) return {};
  if (is_float(bias.dtype()) || !is_float(node.input(layer.input).dtype()))
    return as_vector(b, bias);
  const auto scale = [&](size_t index) {
    return Expr(b, as_vector(b, quantization_of(b, node.declared_input(index)).scale));
  };
  return scale(layer.input) * scale(layer.weights) * b.cast(as_vector(b, bias), DType::F32);
}

Value add_bias(const Node& node, const Expr& sums, int axis) {
  Builder& b = sums.builder();
  const Value bias = bias_of(node, b);
  if (!bias) return sums;
  require_shape(b, "the bias", bias, {sums.dim(axis)});
  return sums + place_at(b, bias, axis, sums.rank());
}

bool has_dynamic_range(const Node& node) {
  const std::optional<schema::Quantization>& weights = node.declared_input(1).quantization;
  return node.stored(0).dtype() == DType::F32 && is_byte(node.stored(1).dtype()) && weights &&
         weights->block_size == 0;
}

}  // namespace kiln::tflite
