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

// These two add up the windows along spatial axis `i` of [batch, channels, taps..., windows...],
// which leaves it one tap and `size` pixels. Here each pixel gathers from those that may cover it.
Expr fold_by_gathering(const Expr& x, const Window& window, int i, const Dim& size) {
  Builder& b = x.builder();
  const int taps = 2 + i;
  const int windows = taps + window.rank();
  const Dim stride = window.stride[i];
  const Dim dilation = window.dilation[i];
  const Expr pixel = positions(b, size, windows, x.rank()) + window.pad_before[i];
  const Expr cover =
      pixel / stride - positions(b, ceil_div(window.extent(i), stride), taps, x.rank());
  const Expr offset = pixel - cover * stride;
  const Expr tap = min(offset / dilation, Dim(window.size[i] - 1));
  const Expr nearest = clamp(cover, 0, x.dim(windows) - 1);
  const Expr parts = widened({b, b.gather(x, {taps, windows}, {tap, nearest})});
  return sum(select(equal(cover, nearest) & equal(offset, tap * dilation), parts, 0), {taps});
}

// With a stride of 1, each tap is a shifted slice.
Expr fold_by_shifting(const Expr& x, const Window& window, int i, const Dim& size) {
  Builder& b = x.builder();
  const int windows = 2 + i + window.rank();
  Shape margins(x.rank(), 0);
  margins[windows] = window.extent(i) - 1;
  const Value padded = b.pad(x, margins, margins, x.like(0.0));
  const auto shifted = [&](int64_t tap) {
    const Dim start = margins[windows] + window.pad_before[i] - tap * window.dilation[i];
    return widened({b, b.slice(b.slice(padded, 2 + i, tap, 1), windows, start, size)});
  };
  Expr total = shifted(0);
  for (int64_t tap = 1; tap < window.size[i]; ++tap) total = total + shifted(tap);
  return total;
}

// The last axis is folded last, when least is left, since only a gather along it reads no rows.
Value col2im(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  if (x.rank() != 3) fail("the input has shape {}, but needs 3 axes", to_string(x.shape()));
  const Shape image = node.dims(b, "image_shape", 1);
  require_non_negative(b, "image_shape", image);
  const int count = static_cast<int>(image.size());
  const Window window = stated_window(node, node.known(b, "block_shape", 2), count);

  Shape windows;
  for (int i = 0; i < count; ++i) {
    windows.push_back(window.output_size(i, image[i]));
    b.require(at_least(windows[i], 1), "no block fits into image axis {}, of size {}",
              {i, image[i]});
  }
  const int64_t area = element_count(window.size);
  const Shape leading = {x.dim(0), floor_div(x.dim(1), area)};
  require_shape(b, "the input", x, {x.dim(0), leading[1] * area, element_count(windows)});
  Expr total = x.reshape(joined(joined(leading, to_shape(window.size)), windows));
  for (int i = 0; i < count; ++i) {
    constexpr int64_t kMaxShifts = 16;  // each is spelled out
    const bool shifts = i == count - 1 && window.stride[i] == 1 && window.size[i] <= kMaxShifts;
    total = (shifts ? fold_by_shifting : fold_by_gathering)(total, window, i, image[i]);
  }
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
