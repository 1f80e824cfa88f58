#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "compose/windows.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// Keeps a window's extent far from overflow.
constexpr int64_t kLargestWindowNumber = int64_t{1} << 31;

enum class AutoPad : uint8_t { NotSet, SameUpper, SameLower, Valid };

AutoPad auto_pad(const Node& node) {
  if (node.text("auto_pad", "").empty()) return AutoPad::NotSet;
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::NotSet},
                                           {"SAME_UPPER", AutoPad::SameUpper},
                                           {"SAME_LOWER", AutoPad::SameLower},
                                           {"VALID", AutoPad::Valid}});
}

int spatial_rank(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() < 3) {
    fail("\"{}\" has shape {}, but needs batch, channel and spatial axes", node.input_name(0),
         to_string(x.shape()));
  }
  return x.rank() - 2;
}

Sizes checked(std::string_view name, Sizes numbers, int count, int64_t least) {
  if (std::ssize(numbers) != count)
    fail("{} {} must have {} entries", name, to_string(numbers), count);
  for (const int64_t number : numbers) {
    if (number < least || number > kLargestWindowNumber) {
      fail("{} {} must lie between {} and 2^31", name, to_string(numbers), least);
    }
  }
  return numbers;
}

// The window that the attributes describe, before `ceil_mode`.
Window read_window(const Node& node, Sizes size) {
  const int rank = spatial_rank(node);
  const auto list = [&](std::string_view name, int count, int64_t least) {
    return checked(name, node.integers(name, Sizes(count, least)), count, least);
  };
  const AutoPad mode = auto_pad(node);
  const Shape pads =
      mode == AutoPad::NotSet ? to_shape(list("pads", 2 * rank, 0)) : Shape(size_t{2} * rank, 0);
  Window window{checked("kernel_shape", std::move(size), rank, 1), list("strides", rank, 1),
                list("dilations", rank, 1), Shape(pads.begin(), pads.begin() + rank),
                Shape(pads.begin() + rank, pads.end())};
  if (mode == AutoPad::NotSet || mode == AutoPad::Valid) return window;
  return padded_to_same(window, node.input(0).shape(),
                        mode == AutoPad::SameUpper ? OddPadding::After : OddPadding::Before);
}

// With `auto_pad`, the specification gives the same sizes in both modes.
Window with_ceil_mode(const Node& node, const Window& window) {
  const bool applies = node.flag("ceil_mode") && auto_pad(node) == AutoPad::NotSet;
  return applies ? rounded_up(window, node.input(0).shape()) : window;
}

Value conv(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  if (weights.rank() != x.rank()) {
    fail("weights of shape {} do not fit an input of shape {}", to_string(weights.shape()),
         to_string(x.shape()));
  }
  Sizes size;
  for (int axis = 2; axis < weights.rank(); ++axis) size.push_back(b.known(weights.dim(axis)));
  if (const Sizes stated = node.integers("kernel_shape", size); stated != size) {
    fail("kernel_shape is {}, but the weights have {}", to_string(stated), to_string(size));
  }
  const int64_t groups = node.integer("group", 1);
  if (groups < 1) fail("group is {}, but must be positive", groups);
  const Expr y(b, b.conv(x, weights, read_window(node, size), groups));
  if (!node.has_input(2)) return y;
  require_shape(b, format("bias \"{}\"", node.input_name(2)), node.input(2), {weights.dim(0)});
  return y + place_at(b, node.input(2), 1, y.rank());
}

// The same positions, with the first spatial axis as the fastest.
Expr column_major(Expr offset, const Shape& shape) {
  Expr result = offset.like(0);
  for (size_t axis = shape.size() - 1; axis >= 2; --axis) {
    result = result * shape[axis] + offset % shape[axis];
    offset = offset / shape[axis];
  }
  return result;
}

Values max_pool(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const Window window = with_ceil_mode(node, read_window(node, node.integers("kernel_shape")));
  const Expr y(b, b.pool(Reduction::Max, x, window));
  if (!node.has_output(1)) return {y};
  Expr offset = max_pool_offsets(x, window, y);
  if (node.flag("storage_order")) offset = column_major(offset, x.shape());
  const Expr plane =
      positions(b, x.dim(0), 0, x.rank()) * x.dim(1) + positions(b, x.dim(1), 1, x.rank());
  return {y, plane * element_count(Shape(x.shape().begin() + 2, x.shape().end())) + offset};
}

// What `ceil_mode` adds to the padding never counts toward the divisor.
Value average_pool(const Node& node, Builder& b) {
  Window counted = read_window(node, node.integers("kernel_shape"));
  const Window window = with_ceil_mode(node, counted);
  if (!node.flag("count_include_pad"))
    counted.pad_before = counted.pad_after = Shape(window.rank(), 0);
  return kiln::average_pool({b, node.input(0)}, window, counted);
}

Axes spatial_axes(const Node& node) { return axis_range(2, 2 + spatial_rank(node)); }

Value global_average_pool(const Node& node, Builder& b) {
  return mean({b, node.input(0)}, spatial_axes(node));
}

Value global_max_pool(const Node& node, Builder& b) {
  return b.reduce(Reduction::Max, node.input(0), spatial_axes(node));
}

}  // namespace

Operators window_operators() {
  return {
      {"AveragePool", 1, average_pool},
      {"Conv", 1, conv},
      {"GlobalAveragePool", 1, global_average_pool},
      {"GlobalMaxPool", 1, global_max_pool},
      {"MaxPool", 1, max_pool},
  };
}

}  // namespace kiln::onnx
