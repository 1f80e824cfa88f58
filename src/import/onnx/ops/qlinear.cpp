// The operators of com.microsoft that do to quantised values what a float operator does to their
// values.

#include <algorithm>

#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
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

// The order of the axes of input 0 that puts its channels second.
Axes channels_first(const Node& node) {
  const int rank = node.input(0).rank();
  if (rank < 3) fail("\"{}\" needs batch, channel and spatial axes", node.input_name(0));
  Axes order = all_axes(rank);
  if (node.flag("channels_last")) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Value qlinear_average_pool(const Node& node, Builder& b) {
  const Axes order = channels_first(node);
  const Expr y = import_as("AveragePool", node, b, {b.transpose(real_input(node, b, 0), order)});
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

}  // namespace

Operators microsoft_qlinear_operators() {
  return {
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
