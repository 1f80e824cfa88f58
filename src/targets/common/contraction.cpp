#include "targets/common/contraction.h"

namespace kiln {

Contraction matmul_contraction(const Shape& result, const View& right) {
  const int last = right.rank() - 1;
  // Batches that share their right operand are just more rows.
  Axes batch_axes;
  Axes row_axes;
  for (int axis = 0; axis < last - 1; ++axis) {
    (right.strides[axis] == 0 ? row_axes : batch_axes).push_back(axis);
  }
  row_axes.push_back(last - 1);
  return {batch_axes,
          row_axes,
          last,
          element_count(permuted(result, row_axes)),
          {right, batch_axes, {last - 1}, last}};
}

Contraction conv_contraction(const Shape& result, View weights, int64_t groups, Axes depth_axes) {
  const Axes row_axes = pixel_axes(weights.rank());
  // The weights become [group, its output channels, ...].
  const Dim each = floor_div(weights.shape[0], groups);
  weights.shape[0] = each;
  weights.shape.insert(weights.shape.begin(), groups);
  weights.strides.insert(weights.strides.begin(), groups == 1 ? 0 : each * weights.strides[0]);
  for (int& axis : depth_axes) ++axis;
  return {{},
          row_axes,
          1,
          element_count(permuted(result, row_axes)),
          {std::move(weights), {0}, std::move(depth_axes), 1}};
}

Axes pixel_axes(int rank) {
  Axes axes = channels_last(rank);
  axes.pop_back();
  return axes;
}

}  // namespace kiln
