#include "compose/normalization.h"
#include "compose/blocks.h"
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
  // Before opset 14, a node asks for training by having more outputs.
  if (!(node.opset() >= 14 ? node.flag("training_mode") : node.output_count() > 1)) {
    return {like_input(batch_norm(x, scale, bias, mean, variance, epsilon), 0)};
  }
  Axes axes = all_axes(x.rank());
  axes.erase(axes.begin() + 1, node.flag("spatial", true) ? axes.begin() + 2 : axes.end());
  const Standardized batch = standardize(x, axes, epsilon);
  const double momentum = node.real("momentum", 0.9);
  return {like_input(batch.value * scale + bias, 0),
          like_input(mean * momentum + batch.mean * (1 - momentum), 3),
          like_input(variance * momentum + batch.variance * (1 - momentum), 4),
          like_input(batch.mean, 3), like_input(batch.variance, 4)};
}

Value instance_normalization(const Node& node, Builder& b) {
  const Expr x = widened({b, node.input(0)});
  const Axes axes = spatial_axes(node);
  const Expr scale = per_channel(node, 1, x);
  const Expr bias = per_channel(node, 2, x);
  const Standardized plane = standardize(x, axes, node.real("epsilon", kDefaultEpsilon));
  return (plane.value * scale + bias).cast(node.input(0).dtype());
}

// Splits the channels into [groups, channels], which is a view wherever in memory they are.
Expr in_groups(const Expr& x, int64_t groups) {
  Shape shape = x.shape();
  x.builder().require(equal(floor_mod(shape[1], groups), 0), "{} channels cannot form {} groups",
                      {shape[1], groups});
  shape[1] = floor_div(shape[1], groups);
  shape.insert(shape.begin() + 1, groups);
  return x.reshape(shape);
}

Expr standardize_groups(const Node& node, const Expr& grouped) {
  return standardize(grouped, axis_range(2, grouped.rank()), node.real("epsilon", kDefaultEpsilon))
      .value;
}

Expr with_channels(const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() < 2)
    fail("the input has shape {}, but needs batch and channel axes", to_string(x.shape()));
  return {b, x};
}

Value group_normalization(const Node& node, Builder& b) {
  const Expr x = with_channels(node, b);
  const int64_t groups = group_count(node, "num_groups", std::nullopt);
  const bool in_f64 = node.has("stash_type") && to_dtype(node.integer("stash_type")) == DType::F64;
  const Expr grouped =
      in_f64 ? in_groups(x, groups).cast(DType::F64) : widened(in_groups(x, groups));
  // Before opset 21, there is a number for each group.
  const auto parameter = [&](size_t index) {
    if (node.opset() < 21) return per_channel(node, index, grouped);
    return in_groups(per_channel(node, index, x), groups).cast(grouped.dtype());
  };
  const Expr scale = parameter(1);
  const Expr bias = parameter(2);
  return (standardize_groups(node, grouped) * scale + bias).cast(x.dtype()).reshape(x.shape());
}

// GroupNorm and SkipGroupNorm. The second result is the sum that was normalised.
Values skip_group_norm(const Node& node, Builder& b) {
  const Expr input(b, node.input(0));
  if (input.rank() != 4) fail("the input has shape {}, but needs 4 axes", to_string(input.shape()));
  const bool channels_last = node.flag("channels_last", true);
  const int64_t groups = group_count(node, "groups", std::nullopt);
  const auto channels_first = [&](Value value) {
    return Expr(b, channels_last ? to_channels_first(b, value) : value);
  };
  const Expr x = channels_first(input);
  const auto like_input = [&](const Expr& grouped) {
    const Value y = grouped.cast(x.dtype()).reshape(x.shape());
    return channels_last ? to_channels_last(b, y) : y;
  };
  const auto parameter = [&](size_t index) {
    return in_groups(per_channel(node, index, widened(x)), groups);
  };
  const Expr scale = parameter(1);
  const Expr bias = parameter(2);

  Expr total = widened(in_groups(x, groups));
  if (node.has_input(3)) {
    const Value given = node.input(3);
    const Value skip = given.rank() == 2 ? Expr(b, place_at(b, given, 0, 4))
                                         : channels_first(fit_to(b, given, input.shape()));
    Shape shape = fit_to(b, skip, x.shape()).shape();
    shape[1] = x.dim(1);
    total = total + widened(in_groups({b, b.broadcast(skip, shape)}, groups));
  }
  if (node.has_input(4)) total = total + parameter(4);
  Expr y = standardize_groups(node, total) * scale + bias;
  if (node.flag("activation")) y = y * sigmoid(y);
  return {like_input(y), like_input(total)};
}

Value local_response_normalization(const Node& node, Builder& b) {
  const int64_t size = node.integer("size");
  if (size < 1) fail("size is {}, but must be positive", size);
  return local_response_norm(with_channels(node, b), size, node.real("bias", 1),
                             node.real("alpha", 1e-4) / static_cast<double>(size),
                             node.real("beta", 0.75));
}

Value lp_normalization(const Node& node, Builder& b) {
  const Expr x = as_real({b, node.input(0)});
  const Axes axes = {node.axis("axis", -1)};
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p is {}, but must be 1 or 2", p);
  const Expr norm = p == 1 ? sum(abs(x), axes) : sqrt(sum(x * x, axes));
  return select(equal(norm, 0), 0, x / norm).cast(node.input(0).dtype());
}

Value mean_variance_normalization(const Node& node, Builder& b) {
  const Expr x = as_real({b, node.input(0)});
  const Sizes given = node.integers("axes", Sizes{0, 2, 3});
  const Axes axes = given.empty() ? all_axes(x.rank()) : resolve_axes(given, x.rank());
  const Expr d = x - mean(x, axes);
  const Expr deviation = sqrt(mean(d * d, axes)) + node.real("epsilon", 1e-9);
  return (d / deviation).cast(node.input(0).dtype());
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
      {"GroupNormalization", 18, group_normalization},
      {"InstanceNormalization", 1, instance_normalization},
      // Standard from opset 17, but ONNX Runtime's optimiser writes it into older models.
      {"LayerNormalization", 1, layer_normalization},
      {"LpNormalization", 1, lp_normalization},
      {"LRN", 1, local_response_normalization},
      {"MeanVarianceNormalization", 9, mean_variance_normalization},
  };
}

Operators microsoft_normalization_operators() {
  return {
      {"GroupNorm", 1, skip_group_norm},
      {"SkipGroupNorm", 1, skip_group_norm},
  };
}

}  // namespace kiln::onnx
