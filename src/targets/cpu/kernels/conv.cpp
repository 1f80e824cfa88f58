#include "targets/cpu/kernels/conv.h"

#include <algorithm>

#include "targets/cpu/kernels/gemm.h"

namespace kiln::cpu {
namespace {

bool is_padded(const Window& window, int axis) {
  return window.pad_before[axis] != 0 || window.pad_after[axis] != 0;
}

// Finds the input pixels under one output pixel's window.
class TapFinder {
 public:
  TapFinder(Kernel& kernel, const Conv& conv, const View& x, const Dim& channels,
            const Shape& result_shape, Val zero)
      : k_(kernel),
        window_(conv.window),
        x_(x),
        result_shape_(result_shape),
        channels_(channels),
        taps_(window_.size) {
    // Where a row of the window is one stretch of memory, it is one tap. That keeps the inner loop
    // long in a first layer, which has only a few channels.
    const int last = window_.rank() - 1;
    if (!is_padded(window_, last) && x.strides.back() * window_.dilation[last] == channels) {
      taps_[last] = 1;
    }
    for (int axis = 0; axis <= last; ++axis) {
      if (is_padded(window_, axis) && zeros_.is_literal()) {
        zeros_ = k_.filled_scratch(zero, tap_depth());
      }
    }
  }

  int64_t taps() const { return element_count(taps_); }
  Dim tap_depth() const { return channels_ * (element_count(window_.size) / taps()); }

  bool is_pointwise() const {
    return std::ranges::all_of(all_axes(window_.rank()), [&](int axis) {
      return window_.size[axis] == 1 && window_.stride[axis] == 1 && !is_padded(window_, axis);
    });
  }

  void locate(Val group, Val pixel, const Gemm::Found& found) const {
    const Axes axes = pixel_axes(x_.rank());
    const Val start = k_.address(x_) + group * k_.size(channels_ * size_of(x_.dtype()));
    if (is_pointwise()) return found(0, start + k_.offset(x_, result_shape_, axes, pixel));
    const std::vector<Val> position = k_.coordinates(pixel, permuted(result_shape_, axes));
    visit(0, position, {0, start + position[0] * k_.stride(x_, 0), 1}, found);
  }

 private:
  // A tap as far as the axes so far settle it.
  struct Partial {
    Val number;
    Val address;
    Val is_inside;
  };

  void visit(int axis, const std::vector<Val>& position, const Partial& tap,
             const Gemm::Found& found) const {
    if (axis == window_.rank())
      return found(tap.number, select(tap.is_inside, tap.address, zeros_));
    const Val stride = k_.stride(x_, axis + 2);
    const Val first = position[axis + 1] * window_.stride[axis] - k_.size(window_.pad_before[axis]);
    const Val corner = tap.address + first * stride;
    k_.repeat(taps_[axis], [&](Val i) {
      const Val distance = i * window_.dilation[axis];
      Val is_inside = tap.is_inside;
      if (is_padded(window_, axis)) {
        is_inside = is_inside & in_range(first + distance, k_.size(x_.shape[axis + 2]));
      }
      visit(axis + 1, position,
            {tap.number * taps_[axis] + i, corner + distance * stride, is_inside}, found);
    });
  }

  Kernel& k_;
  const Window& window_;
  const View& x_;
  const Shape& result_shape_;
  Dim channels_;  // of one group
  Sizes taps_;    // along each spatial axis
  Val zeros_;     // what padding reads
};

// [groups * outputs, channels, window...] as one [window x channels, outputs] matrix for each
// group.
RightOperand as_matrices(const View& weights, int64_t groups) {
  Shape shape = weights.shape;
  shape[0] = floor_div(shape[0], groups);
  View view = weights;
  view.shape = shape;
  view.shape.emplace_back(groups);
  view.strides.push_back(weights.strides[0] * shape[0]);
  Axes depth_axes = channels_last(weights.rank());
  depth_axes.erase(depth_axes.begin());
  return {view, {weights.rank()}, depth_axes, 0};
}

}  // namespace

Axes pixel_axes(int rank) {
  Axes axes = channels_last(rank);
  axes.pop_back();
  return axes;
}

void emit_conv(Kernel& k, const Conv& conv, const View& x, const View& weights, Value result,
               const Fusion& fusion) {
  const Dim& channels = weights.shape[1];
  const TapFinder finder(k, conv, x, channels, fusion.shape, Encoding(k, result, fusion, 0).zero());
  Dim fresh_depth = channels;
  for (int axis = 0; axis < conv.window.rank(); ++axis) {
    fresh_depth *= std::min(conv.window.stride[axis], conv.window.size[axis]);
  }
  emit_gemm(
      k,
      {.rows = element_count(permuted(fusion.shape, pixel_axes(x.rank()))),
       .often_has_one_row = element_count(Shape(fusion.shape.begin() + 2, fusion.shape.end())) == 1,
       .taps = finder.taps(),
       .tap_depth = finder.tap_depth(),
       .fresh_depth = fresh_depth,
       .rows_are_dense =
           finder.is_pointwise() && conv.groups == 1 && x.is_dense(channels_last(x.rank())),
       .locate = [&](Val group, Val pixel,
                     const Gemm::Found& found) { finder.locate(group, pixel, found); },
       .right = as_matrices(weights, conv.groups),
       .result = result,
       .row_axes = pixel_axes(x.rank()),
       .column_axis = 1},
      fusion);
}

}  // namespace kiln::cpu
