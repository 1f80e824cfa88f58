#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "compose/windows.h"
#include "import/onnx/ops/window_attributes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Window pool_window(const Node& node) {
  return read_window(node, node.integers("kernel_shape"), node.input(0).shape());
}

// With `auto_pad`, the specification gives the same sizes in both modes.
Window with_ceil_mode(const Node& node, const Window& window) {
  const bool applies = node.flag("ceil_mode") && auto_pad(node) == AutoPad::NotSet;
  return applies ? rounded_up(window, node.input(0).shape()) : window;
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
  const Window window = with_ceil_mode(node, pool_window(node));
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
  Window counted = pool_window(node);
  const Window window = with_ceil_mode(node, counted);
  if (!node.flag("count_include_pad"))
    counted.pad_before = counted.pad_after = Shape(window.rank(), 0);
  return kiln::average_pool({b, node.input(0)}, window, counted);
}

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
      {"GlobalAveragePool", 1, global_average_pool},
      {"GlobalMaxPool", 1, global_max_pool},
      {"MaxPool", 1, max_pool},
  };
}

}  // namespace kiln::onnx
