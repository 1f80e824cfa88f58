#include "compose/convolution.h"
#include "compose/indexing.h"
#include "compose/math.h"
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
  const Window declared = pool_window(node);
  const Window window = with_ceil_mode(node, declared);
  const Window counted = node.flag("count_include_pad") ? declared : unpadded(declared);
  return kiln::average_pool({b, node.input(0)}, window, counted);
}

Value global_average_pool(const Node& node, Builder& b) {
  return mean({b, node.input(0)}, spatial_axes(node));
}

Value global_max_pool(const Node& node, Builder& b) {
  return b.reduce(Reduction::Max, node.input(0), spatial_axes(node));
}

// The norm of the elements that `add_up` sums. `p` was a float in opset 1.
template <class AddUp>
Value lp_norm(const Node& node, Builder& b, AddUp add_up) {
  const double p = node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
  if (!(p > 0)) fail("p is {}, but must be positive", p);
  const Expr x = as_real({b, node.input(0)});
  const Expr norm = p == 1   ? add_up(abs(x))
                    : p == 2 ? sqrt(add_up(x * x))
                             : power(add_up(power(abs(x), x.like(p))), x.like(1 / p));
  return norm.cast(node.input(0).dtype());
}

Value lp_pool(const Node& node, Builder& b) {
  const Window window = with_ceil_mode(node, pool_window(node));
  return lp_norm(node, b,
                 [&](const Expr& x) { return Expr(b, b.pool(Reduction::Sum, x, window)); });
}

Value global_lp_pool(const Node& node, Builder& b) {
  return lp_norm(node, b, [&](const Expr& x) { return sum(x, spatial_axes(node)); });
}

Shape unpooled_shape(const Node& node, Builder& b) {
  Shape shape = node.input(0).shape();
  const Window window = stated_window(node, node.integers("kernel_shape"), spatial_rank(node));
  if (node.has_input(2)) {
    const Shape given = node.dims(b, "output_shape", 2);
    if (given.size() != shape.size())
      fail("output_shape has {} entries, but must have {}", given.size(), shape.size());
    return given;
  }
  for (int i = 0; i < window.rank(); ++i)
    shape[2 + i] =
        spread_size(window, i, shape[2 + i]) - window.pad_before[i] - window.pad_after[i];
  return shape;
}

Value max_unpool(const Node& node, Builder& b) {
  const Value x = node.input(0);
  require_shape(b, format("\"{}\"", node.input_name(1)), node.input(1), x.shape());
  const Shape shape = unpooled_shape(node, b);
  require_non_negative(b, "the result's shape", shape);
  const Value zeros = b.broadcast(b.scalar(x.dtype(), 0), {element_count(shape)});
  const Shape flat = {element_count(x.shape())};
  return b.reshape(scatter_along(b, zeros, b.reshape(node.input(1), flat), b.reshape(x, flat), 0),
                   shape);
}

}  // namespace

Operators window_operators() {
  return {
      {"AveragePool", 1, average_pool},
      {"GlobalAveragePool", 1, global_average_pool},
      {"GlobalLpPool", 1, global_lp_pool},
      {"GlobalMaxPool", 1, global_max_pool},
      {"LpPool", 1, lp_pool},
      {"MaxPool", 1, max_pool},
      {"MaxUnpool", 9, max_unpool},
  };
}

}  // namespace kiln::onnx
