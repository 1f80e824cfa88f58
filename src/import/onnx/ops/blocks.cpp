#include "compose/blocks.h"

#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/ops/window_attributes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Sizes square_block(const Node& node) {
  if (node.input(0).rank() != 4)
    fail("the input has shape {}, but needs 4 axes", to_string(node.input(0).shape()));
  const int64_t size = node.integer("blocksize");
  if (size < 1) fail("blocksize is {}, but must be positive", size);
  return {size, size};
}

// In mode CRD, each of the shallow form's channels is a group.
Dim block_groups(const Node& node, const Dim& channels) {
  return node.choice<Dim>("mode", {{"DCR", 1}, {"CRD", channels}});
}

Value depth_to_space(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Sizes block = square_block(node);
  return kiln::depth_to_space(b, x, block,
                              block_groups(node, floor_div(x.dim(1), element_count(block))));
}

Value space_to_depth(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Sizes block = square_block(node);
  return kiln::space_to_depth(b, x, block, block_groups(node, x.dim(1)));
}

Value center_crop_pad(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Axes axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : all_axes(x.rank());
  const Shape sizes = node.dims(b, "shape", 1);
  if (sizes.size() != axes.size())
    fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  require_non_negative(b, "shape", sizes);
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  Value y = x;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const Dim kept = min(x.dim(axis), sizes[i]);
    y = b.slice(y, axis, floor_div(x.dim(axis) - kept, 2), kept);
    before[axis] = floor_div(sizes[i] - kept, 2);
    after[axis] = sizes[i] - kept - before[axis];
  }
  return b.pad(y, before, after, b.scalar(x.dtype(), 0));
}

// Each pixel gathers from the windows that may cover it. The columns are split as
// [batch, channels, taps..., windows...], and what is gathered is [batch, channels, covers...,
// pixels...].
Value col2im(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  if (x.rank() != 3) fail("the input has shape {}, but needs 3 axes", to_string(x.shape()));
  const Shape image = node.dims(b, "image_shape", 1);
  require_non_negative(b, "image_shape", image);
  const int count = static_cast<int>(image.size());
  const int rank = 2 + 2 * count;
  const Window window = stated_window(node, node.known(b, "block_shape", 2), count);

  Shape windows;
  Values indices(size_t{2} * count);
  Expr is_covered(b, b.scalar(DType::Bool, 1));
  for (int i = 0; i < count; ++i) {
    windows.push_back(window.output_size(i, image[i]));
    b.require(at_least(windows[i], 1), "no block fits into image axis {}, of size {}",
              {i, image[i]});
    const Dim stride = window.stride[i];
    const Dim dilation = window.dilation[i];
    const Expr pixel = positions(b, image[i], 2 + count + i, rank) + window.pad_before[i];
    const Expr cover =
        pixel / stride - positions(b, ceil_div(window.extent(i), stride), 2 + i, rank);
    const Expr offset = pixel - cover * stride;
    indices[i] = min(offset / dilation, Dim(window.size[i] - 1));
    indices[count + i] = clamp(cover, 0, windows[i] - 1);
    is_covered = is_covered &
                 (equal(cover, indices[count + i]) & equal(offset, Expr(b, indices[i]) * dilation));
  }
  const int64_t area = element_count(window.size);
  const Shape leading = {x.dim(0), floor_div(x.dim(1), area)};
  require_shape(b, "the input", x, {x.dim(0), leading[1] * area, element_count(windows)});
  const Value columns = x.reshape(joined(joined(leading, to_shape(window.size)), windows));
  const Expr parts = widened({b, b.gather(columns, axis_range(2, rank), indices)});
  const Expr total = sum(select(is_covered, parts, 0), axis_range(2, 2 + count));
  return total.cast(x.dtype()).reshape(joined(leading, image));
}

}  // namespace

Operators block_operators() {
  return {
      {"CenterCropPad", 18, center_crop_pad},
      {"Col2Im", 18, col2im},
      {"DepthToSpace", 1, depth_to_space},
      {"SpaceToDepth", 1, space_to_depth},
  };
}

}  // namespace kiln::onnx
