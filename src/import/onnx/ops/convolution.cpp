#include "compose/convolution.h"

#include "compose/expr.h"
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
  const Value bias = bias_input(node, y.builder(), index, y.dim(1));
  return bias ? y + place_at(y.builder(), bias, 1, y.rank()) : y;
}

Expr convolve(const Node& node, Builder& b, Value x, Value weights) {
  const Window window = read_window(node, kernel_shape(node, b, weights), x.shape());
  return plus_bias(node, 2, {b, b.conv(x, weights, window, group_count(node))});
}

Value conv(const Node& node, Builder& b) { return convolve(node, b, node.input(0), node.input(1)); }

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
      {"Conv", 1, conv},
      {"ConvTranspose", 1, conv_transpose},
  };
}

}  // namespace kiln::onnx
