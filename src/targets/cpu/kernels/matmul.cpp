#include "targets/cpu/kernels/matmul.h"

#include "targets/cpu/kernels/gemm.h"

namespace kiln::cpu {

void emit_matmul(Kernel& k, const View& left, const View& right, Value result, const Fusion& fusion,
                 const CodedWeights* coded) {
  const int last = left.rank() - 1;
  const Shape& shape = fusion.shape;
  // Batch axes that share one right operand are just more rows.
  Axes batch_axes;
  Axes row_axes;
  for (int axis = 0; axis < last - 1; ++axis) {
    (right.shape[axis] == 1 ? row_axes : batch_axes).push_back(axis);
  }
  row_axes.push_back(last - 1);

  const auto locate = [&](Val batch, Val row, const Gemm::Found& found) {
    found(0, k.address(left) + k.offset(left, shape, batch_axes, batch) +
                 k.offset(left, shape, row_axes, row));
  };
  emit_gemm(k,
            {.rows = element_count(permuted(shape, row_axes)),
             .often_has_one_row = true,
             .taps = 1,
             .tap_depth = right.shape[last - 1],
             .fresh_depth = right.shape[last - 1],
             .rows_are_dense = left.is_dense(all_axes(left.rank())),
             .locate = locate,
             .right = {right, batch_axes, {last - 1}, last},
             .coded = coded,
             .result = result,
             .batch_axes = batch_axes,
             .row_axes = row_axes,
             .column_axis = last},
            fusion);
}

}  // namespace kiln::cpu
