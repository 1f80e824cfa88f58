#include "compose/convolution.h"

#include "compose/blocks.h"
#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/sampling.h"
#include "compose/shapes.h"
#include "import/onnx/ops/window_attributes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// Null if the node has none.
Value bias_input(const Node& node, Builder& b, size_t index, const Dim& channels) {
  if (!node.has_input(index)) return {};
  require_shape(b, format("bias \"{}\"", node.input_name(index)), node.input(index), {channels});
  return node.input(index);
}

Expr plus_bias(const Node& node, size_t index, const Expr& y) {
  Builder& b = y.builder();
  const Value bias = bias_input(node, b, index, y.dim(1));
  return bias ? y + place_at(b, b.cast(bias, y.dtype()), 1, y.rank()) : y;
}

Expr convolve(const Node& node, Builder& b, Value x, Value weights) {
  const Window window = read_window(node, kernel_shape(node, b, weights), x.shape());
  return plus_bias(node, 2, {b, b.conv(x, weights, window, group_count(node))});
}

Value conv(const Node& node, Builder& b) { return convolve(node, b, node.input(0), node.input(1)); }

// The weights have their input channels last too.
Value nhwc_conv(const Node& node, Builder& b) {
  const int rank = spatial_rank(node) + 2;
  const Value weights = node.input(1);
  return to_channels_last(
      b, convolve(node, b, to_channels_first(b, node.input(0)),
                  weights.rank() == rank ? to_channels_first(b, weights) : weights));
}

Expr fused_activation(const Node& node, const Expr& x) {
  const std::string name = node.text("activation", "");
  const auto parameter = [&](size_t index) {
    const std::vector<double> given = node.reals("activation_params");
    if (index >= given.size()) fail("activation_params has too few entries for {}", name);
    return given[index];
  };
  if (name.empty()) return x;
  if (name == "Relu") return max(x, 0);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "LeakyRelu") return leaky_relu(x, parameter(0));
  if (name == "Clip") return clamp(x, parameter(0), parameter(1));
  if (name == "HardSigmoid") return clamp(x * parameter(0) + parameter(1), 0, 1);
  if (name == "HardSwish") return hard_swish(x);
  fail(
      "activation \"{}\" must be one of Relu, Tanh, Sigmoid, LeakyRelu, Clip, HardSigmoid, "
      "HardSwish",
      name);
}

Value fused_conv(const Node& node, Builder& b) {
  Expr y = widened(convolve(node, b, node.input(0), node.input(1)));
  if (node.has_input(3)) y = y + widened({b, fit_to(b, node.input(3), y.shape())});
  return fused_activation(node, y).cast(node.input(0).dtype());
}

Values causal_conv_with_state(const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() != 3) fail("the input has shape {}, but needs 3 axes", to_string(x.shape()));
  const Value weights = node.input(1);
  const int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1) fail("dilation is {}, but must be positive", dilation);
  const Dim& length = x.dim(2);
  // Even an empty input needs room for one window.
  const Window window{kernel_shape(node, b, weights), {1}, {dilation}, {0}, {max(1 - length, 0)}};
  require_shape(b, "the weight", weights, {x.dim(1), 1, window.size[0]});
  const Shape state = {x.dim(0), x.dim(1), Dim(window.size[0] - 1) * dilation};
  if (node.has_input(3)) require_shape(b, "past_state", node.input(3), state);
  const Value past = node.has_input(3) ? node.input(3) : fill(b, b.scalar(x.dtype(), 0), state);
  const Value all = b.concat({past, x}, 2);

  const Value sums =
      b.conv(widened({b, all}), widened({b, weights}), window, b.known(weights.dim(0)));
  Expr y = plus_bias(node, 2, {b, sums});
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}}))
    y = y * sigmoid(y);
  return {b.slice(y.cast(x.dtype()), 2, 0, length), b.slice(all, 2, length, state[2])};
}

// What each tap of each window reads, as [batch, offset groups, channels, taps, windows...].
Expr deformed_columns(const Node& node, Builder& b, const Window& window, const Shape& windows) {
  const Expr x(b, node.input(0));
  const int rank = x.rank() + 2;
  const int64_t groups = group_count(node, "offset_group");
  const int64_t taps = element_count(window.size);
  b.require(equal(floor_mod(x.dim(1), groups), 0), "{} channels cannot form {} offset groups",
            {x.dim(1), groups});
  const auto per_tap = [&](size_t index, int count) {
    require_shape(b, format("\"{}\"", node.input_name(index)), node.input(index),
                  joined({x.dim(0), Dim(groups) * taps * count}, windows));
    return as_real(
        {b, b.reshape(node.input(index), joined({x.dim(0), groups, taps, count}, windows))});
  };
  const Shape shape = joined({x.dim(0), groups, 1, taps}, windows);
  const Expr offsets = per_tap(2, window.rank());
  std::vector<Expr> coordinates;
  int64_t taps_within = taps;
  for (int i = 0; i < window.rank(); ++i) {
    taps_within /= window.size[i];
    const Expr tap = positions(b, taps, 3, rank) / Dim(taps_within) % Dim(window.size[i]);
    const Expr regular = positions(b, windows[i], 4 + i, rank) * Dim(window.stride[i]) +
                         (tap * Dim(window.dilation[i]) - window.pad_before[i]);
    coordinates.push_back(regular.cast(offsets.dtype()) +
                          b.reshape(b.slice(offsets, 3, i, 1), shape));
  }
  const Shape space(x.shape().begin() + 2, x.shape().end());
  const Expr columns =
      sample(x.reshape(joined({x.dim(0), groups, floor_div(x.dim(1), groups), 1}, space)),
             axis_range(4, rank), coordinates, {Filter::Linear, Outside::Zero});
  return node.has_input(4) ? columns * per_tap(4, 1).reshape(shape) : columns;
}

Value deform_conv(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Expr weights = as_real({b, node.input(1)});
  const Window window = read_window(node, kernel_shape(node, b, weights), x.shape());
  const int64_t groups = group_count(node);
  const Dim& filters = weights.dim(0);
  b.require(equal(x.dim(1), weights.dim(1) * groups),
            "the input has {} channels, but the weights take {}",
            {x.dim(1), weights.dim(1) * groups});
  b.require(equal(floor_mod(filters, groups), 0), "{} output channels cannot form {} groups",
            {filters, groups});
  Shape windows;
  for (int i = 0; i < window.rank(); ++i) windows.push_back(window.output_size(i, x.dim(2 + i)));
  const Dim depth = weights.dim(1) * element_count(window.size);
  const Expr columns = deformed_columns(node, b, window, windows);
  const Expr y(b, b.matmul(weights.reshape({groups, floor_div(filters, groups), depth}),
                           columns.reshape({x.dim(0), groups, depth, element_count(windows)})));
  return plus_bias(node, 3, y.reshape(joined({x.dim(0), filters}, windows))).cast(x.dtype());
}

// The spatial sizes of a ConvTranspose's result, if it is these that settle its padding.
std::optional<Shape> wanted_sizes(const Node& node, const Window& window) {
  if (node.has("output_shape")) {
    const Sizes given = node.integers("output_shape");
    if (std::ssize(given) != window.rank() && std::ssize(given) != window.rank() + 2) {
      fail("output_shape {} must have {} entries", to_string(given), window.rank());
    }
    return Shape(given.end() - window.rank(), given.end());
  }
  if (auto_pad(node) == AutoPad::NotSet || auto_pad(node) == AutoPad::Valid) return std::nullopt;
  Shape sizes;
  for (int i = 0; i < window.rank(); ++i)
    sizes.push_back(node.input(0).dim(2 + i) * window.stride[i]);
  return sizes;
}

Value conv_transpose(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  Window window = stated_window(node, kernel_shape(node, b, weights), spatial_rank(node));
  const Sizes extra = window_numbers(node, "output_padding", window.rank(), 0);
  const std::optional<Shape> wanted = wanted_sizes(node, window);
  for (int i = 0; i < window.rank(); ++i) {
    if (wanted) {
      // A result that falls short grows at its end.
      const Dim excess = spread_size(window, i, x.dim(2 + i)) + extra[i] - (*wanted)[i];
      const int64_t odd_before = auto_pad(node) == AutoPad::SameUpper ? 0 : 1;
      window.pad_before[i] = floor_div(max(excess, 0) + odd_before, 2);
      window.pad_after[i] = excess - window.pad_before[i];
    }
    window.pad_after[i] += -extra[i];
  }
  const int64_t groups = group_count(node);
  const Value bias = bias_input(node, b, 2, weights.dim(1) * groups);
  return kiln::conv_transpose(b, x, weights, bias, window, groups);
}

}  // namespace

Operators convolution_operators() {
  return {
      {"CausalConvWithState", 27, causal_conv_with_state},
      {"Conv", 1, conv},
      {"ConvTranspose", 1, conv_transpose},
      {"DeformConv", 19, deform_conv},
  };
}

Operators microsoft_convolution_operators() {
  return {
      {"FusedConv", 1, fused_conv},
      {"NhwcConv", 1, nhwc_conv},
  };
}

}  // namespace kiln::onnx
