#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/ops/window_attributes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

// An input with a number for each channel of `x`, ready to meet it. Before opset 9, `spatial` = 0
// asks for a number for each element of a sample.
Expr per_channel(const Node& node, size_t index, const Expr& x) {
  Builder& b = x.builder();
  const auto first = x.shape().begin() + 1;
  const Shape shape(first, node.flag("spatial", true) ? first + 1 : x.shape().end());
  const Value given = node.input(index);
  require_shape(b, format("\"{}\"", node.input_name(index)), given, shape);
  return {b, place_at(b, b.cast(given, x.dtype()), 1, x.rank())};
}

Values batch_normalization(const Node& node, Builder& b) {
  const Value input = node.input(0);
  if (input.rank() == 0) fail("the input must not be a scalar");
  // A vector is a batch with one channel.
  const Expr x = widened({b, input.rank() == 1 ? unsqueeze(b, input, {1}) : input});
  const Expr scale = per_channel(node, 1, x);
  const Expr bias = per_channel(node, 2, x);
  const Expr mean = per_channel(node, 3, x);
  const Expr variance = per_channel(node, 4, x);
  const double epsilon = node.real("epsilon", kDefaultEpsilon);
  const auto like_input = [&](const Expr& y, size_t index) -> Value {
    return y.cast(node.input(index).dtype()).reshape(node.input(index).shape());
  };
  if (!node.flag("training_mode")) {
    const Expr factor = scale / sqrt(variance + epsilon);
    return {like_input(x * factor + (bias - mean * factor), 0)};
  }
  Axes axes = all_axes(x.rank());
  axes.erase(axes.begin() + 1);
  const Standardized batch = standardize(x, axes, epsilon);
  const double momentum = node.real("momentum", 0.9);
  return {like_input(batch.value * scale + bias, 0),
          like_input(mean * momentum + batch.mean * (1 - momentum), 3),
          like_input(variance * momentum + batch.variance * (1 - momentum), 4)};
}

Value instance_normalization(const Node& node, Builder& b) {
  const Expr x = widened({b, node.input(0)});
  const Axes axes = spatial_axes(node);
  const Expr scale = per_channel(node, 1, x);
  const Expr bias = per_channel(node, 2, x);
  const Standardized plane = standardize(x, axes, node.real("epsilon", kDefaultEpsilon));
  return (plane.value * scale + bias).cast(node.input(0).dtype());
}

Values layer_normalization(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const Axes axes = axis_range(node.axis("axis", -1), x.rank());
  const Standardized row = standardize(widened(x), axes, node.real("epsilon", kDefaultEpsilon));
  const auto parameter = [&](size_t index) {
    return widened({b, fit_to(b, node.input(index), x.shape())});
  };
  Expr y = row.value * parameter(1);
  if (node.has_input(2)) y = y + parameter(2);
  const DType stash = node.has("stash_type") ? to_dtype(node.integer("stash_type")) : DType::F32;
  return {y.cast(x.dtype()), row.mean.cast(stash), row.inverse_deviation.cast(stash)};
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", 1, batch_normalization},
      {"InstanceNormalization", 1, instance_normalization},
      // Standard from opset 17, but ONNX Runtime's optimiser writes it into older models.
      {"LayerNormalization", 1, layer_normalization},
  };
}

}  // namespace kiln::onnx
