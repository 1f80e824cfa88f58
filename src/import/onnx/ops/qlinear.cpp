// The operators of com.microsoft that do to quantised values what a float operator does to their
// values.

#include "compose/blocks.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/ops/quantized_operands.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// The values of input `index`, which its scale and its zero point follow.
Expr real_input(const Node& node, Builder& b, size_t index) {
  const Expr quants(b, node.input(index));
  return dequantize(quants, whole_tensor(node, b, index + 1, quants.dtype()));
}

// `y` by the scale and the zero point at `index`, in the type of input `like`.
Value result(const Node& node, const Expr& y, size_t index, size_t like = 0) {
  return quantize(y, whole_tensor(node, y.builder(), index, node.input(like).dtype()));
}

template <Fn fn>
Value binary(const Node& node, Builder& b) {
  return result(node, Expr::apply(fn, {real_input(node, b, 0), real_input(node, b, 3)}), 6);
}

Value qlinear_sigmoid(const Node& node, Builder& b) {
  return result(node, sigmoid(real_input(node, b, 0)), 3);
}

Value qlinear_leaky_relu(const Node& node, Builder& b) {
  return result(node, leaky_relu(real_input(node, b, 0), node.real("alpha", 0.01)), 3);
}

// Before opset 13, a softmax ran over all the axes from `axis` on.
Value qlinear_softmax(const Node& node, Builder& b) {
  const Expr x = real_input(node, b, 0);
  const int axis = node.axis("axis", -1);
  return result(node,
                softmax(x, axis_range(axis, node.integer("opset") < 13 ? x.rank() : axis + 1)), 3);
}

Value qlinear_where(const Node& node, Builder& b) {
  return result(node, select(node.input(0), real_input(node, b, 1), real_input(node, b, 4)), 7, 1);
}

Value qlinear_concat(const Node& node, Builder& b) {
  Values parts;
  for (size_t index = 2; parts.empty() || node.has_input(index); index += 3) {
    parts.push_back(result(node, real_input(node, b, index), 0, 2));
  }
  return b.concat(parts, resolve_axis(node.integer("axis"), parts[0].rank()));
}

Value qlinear_average_pool(const Node& node, Builder& b) {
  const Axes order = channels_first(node);
  const Value x = b.transpose(real_input(node, b, 0), order);
  const Expr y(b, import_as("AveragePool", node.with_inputs({x}), b)[0].tensor());
  return b.transpose(result(node, y, 3), inverse(order));
}

Value qlinear_global_average_pool(const Node& node, Builder& b) {
  const Axes order = channels_first(node);
  const Axes spatial(order.begin() + 2, order.end());
  const Expr quants(b, node.input(0));
  const Quantization from = whole_tensor(node, b, 1, quants.dtype());
  Quantization to = whole_tensor(node, b, 3, quants.dtype());
  to.scale = Expr(b, to.scale) * element_count(permuted(quants.shape(), spatial));
  return requantize(sum(centred(quants, from.zero_point), spatial), {b, from.scale}, to);
}

Value nhwc_max_pool(const Node& node, Builder& b) {
  if (node.input(0).rank() < 3) fail("the input needs batch, spatial and channel axes");
  const Value x = to_channels_first(b, node.input(0));
  return to_channels_last(b, import_as("MaxPool", node.with_inputs({x}), b)[0].tensor());
}

// The three tables, gamma and beta are quantised. Their scales follow the mask, and then their zero
// points.
Items qembed_layer_normalization(const Node& node, Builder& b) {
  Values inputs{node.input(0), optional_input(node, 1)};
  for (size_t index = 2; index < 7; ++index) {
    const auto scalar = [&](size_t offset) { return as_scalar(b, node.input(index + offset)); };
    inputs.push_back(node.has_input(index)
                         ? Value(dequantize({b, node.input(index)}, {scalar(6), scalar(11)}))
                         : Value());
  }
  inputs.push_back(optional_input(node, 7));
  return import_as("EmbedLayerNormalization", node.with_inputs(inputs), b, "com.microsoft");
}

}  // namespace

Operators microsoft_qlinear_operators() {
  return {
      {"NhwcMaxPool", 1, nhwc_max_pool},
      {"QEmbedLayerNormalization", 1, qembed_layer_normalization},
      {"QLinearAdd", 1, binary<Fn::Add>},
      {"QLinearAveragePool", 1, qlinear_average_pool},
      {"QLinearConcat", 1, qlinear_concat},
      {"QLinearGlobalAveragePool", 1, qlinear_global_average_pool},
      {"QLinearLeakyRelu", 1, qlinear_leaky_relu},
      {"QLinearMul", 1, binary<Fn::Mul>},
      {"QLinearSigmoid", 1, qlinear_sigmoid},
      {"QLinearSoftmax", 1, qlinear_softmax},
      {"QLinearWhere", 1, qlinear_where},
  };
}

}  // namespace kiln::onnx
