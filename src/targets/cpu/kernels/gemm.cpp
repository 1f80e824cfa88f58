#include "targets/cpu/kernels/gemm.h"

#include <algorithm>

#include "ops/weight_only_matmul.h"

namespace kiln::cpu {
namespace {

// Quantised weights stand here for the matrix that they decode to.
View right_of_matmul(const Fusion& fusion, int rank) {
  const auto* weight_only = fusion.anchor->as<WeightOnlyMatMul>();
  if (weight_only == nullptr) return fusion.anchor_input(1);
  return new_view(Buffer::Kind::Temporary, weight_only->weights_type(rank, fusion.shape.back()),
                  all_axes(rank));
}

Gemm matmul_gemm(const Fusion& fusion, const View& left) {
  Gemm gemm{matmul_contraction(fusion.shape, right_of_matmul(fusion, left.rank())), fusion,
            std::nullopt, left};
  gemm.taps = 1;
  gemm.tap_depth = gemm.fresh_depth = gemm.right.depth();
  gemm.often_has_one_row = true;
  gemm.rows_are_dense = left.is_dense(all_axes(left.rank()));
  return gemm;
}

// Where a row of the window is one stretch of memory, it is one tap. That keeps the inner loop long
// in a first layer, which has only a few channels.
Sizes tap_grid(const Window& window, const View& x, const Dim& channels) {
  Sizes grid = window.size;
  const int last = window.rank() - 1;
  if (!is_padded(window, last) && x.strides.back() * window.dilation[last] == channels)
    grid[last] = 1;
  return grid;
}

Gemm conv_gemm(const Fusion& fusion, const Conv& conv, const View& x) {
  const Window& window = conv.window;
  const View& weights = fusion.anchor_input(1);
  const Dim& channels = weights.shape[1];
  const Axes order = channels_last(x.rank());
  Gemm gemm{conv_contraction(fusion.shape, weights, conv.groups, {order.begin() + 1, order.end()}),
            fusion, conv, x};
  gemm.tap_grid = tap_grid(window, x, channels);
  gemm.taps = element_count(gemm.tap_grid);
  gemm.tap_depth = channels * (element_count(window.size) / gemm.taps);
  gemm.fresh_depth = channels;
  for (int axis = 0; axis < window.rank(); ++axis) {
    gemm.fresh_depth *= std::min(window.stride[axis], window.size[axis]);
  }
  gemm.often_has_one_row = element_count(Shape(fusion.shape.begin() + 2, fusion.shape.end())) == 1;
  gemm.rows_are_dense = is_pointwise(window) && conv.groups == 1 && x.is_dense(order);
  return gemm;
}

}  // namespace

Gemm as_gemm(const Fusion& fusion, const std::optional<Conv>& conv, const View& left) {
  return conv ? conv_gemm(fusion, *conv, left) : matmul_gemm(fusion, left);
}

bool is_padded(const Window& window, int axis) {
  return window.pad_before[axis] != 0 || window.pad_after[axis] != 0;
}

bool is_pointwise(const Window& window) {
  return std::ranges::all_of(all_axes(window.rank()), [&](int axis) {
    return window.size[axis] == 1 && window.stride[axis] == 1 && !is_padded(window, axis);
  });
}

}  // namespace kiln::cpu
