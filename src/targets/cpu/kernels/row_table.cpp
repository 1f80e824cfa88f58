#include "targets/cpu/kernels/row_table.h"

#include <algorithm>

#include "targets/cpu/kernels/arithmetic.h"

namespace kiln::cpu {
namespace {

bool has_padding(const Gemm& gemm) {
  return gemm.conv && std::ranges::any_of(all_axes(gemm.conv->window.rank()), [&](int axis) {
           return is_padded(gemm.conv->window, axis);
         });
}

}  // namespace

RowTable::RowTable(Kernel& kernel, const Gemm& gemm, const Dim& capacity)
    : k_(kernel),
      gemm_(gemm),
      zeros_(has_padding(gemm) ? kernel.filled_scratch(Encoding(kernel, 0).zero(), gemm.tap_depth)
                               : Val()),
      start_(kernel.reserve_scratch(capacity * gemm.taps * kAddressBytes)) {}

Val RowTable::entry(Val row, Val tap) const {
  return start_ + row * (gemm_.taps * kAddressBytes) + tap * kAddressBytes;
}

void RowTable::fill(Val batch, Val first, Val existing, Val count) const {
  k_.loop(count, [&](Val row) { list_row(row, batch, first + no_more_than(row, existing - 1)); });
}

void RowTable::list_row(Val row, Val batch, Val source_row) const {
  const View& x = gemm_.left;
  const Shape& shape = gemm_.fusion.shape;
  const Val start =
      k_.address(x) + (gemm_.conv ? batch * k_.size(gemm_.weights().shape[1] * size_of(x.dtype()))
                                  : k_.offset(x, shape, gemm_.batch_axes, batch));
  if (!gemm_.conv || is_pointwise(gemm_.conv->window)) {
    return k_.store(entry(row, 0), start + k_.offset(x, shape, gemm_.row_axes, source_row));
  }
  const std::vector<Val> pixel = k_.coordinates(source_row, permuted(shape, gemm_.row_axes));
  list_window(row, pixel, 0, {0, start + pixel[0] * k_.stride(x, 0), 1});
}

void RowTable::list_window(Val row, const std::vector<Val>& pixel, int axis, const Tap& tap) const {
  const Window& window = gemm_.conv->window;  // NOLINT(bugprone-unchecked-optional-access)
  if (axis == window.rank()) {
    return k_.store(entry(row, tap.number), select(tap.is_inside, tap.address, zeros_));
  }
  const View& x = gemm_.left;
  const Val stride = k_.stride(x, axis + 2);
  const Val first = pixel[axis + 1] * window.stride[axis] - k_.size(window.pad_before[axis]);
  const Val corner = tap.address + first * stride;
  k_.repeat(gemm_.tap_grid[axis], [&](Val i) {
    const Val distance = i * window.dilation[axis];
    Val is_inside = tap.is_inside;
    if (is_padded(window, axis)) {
      is_inside = is_inside & in_range(first + distance, k_.size(x.shape[axis + 2]));
    }
    list_window(row, pixel, axis + 1,
                {tap.number * gemm_.tap_grid[axis] + i, corner + distance * stride, is_inside});
  });
}

std::vector<Val> RowTable::addresses(Val first, int count, Val tap) const {
  const Val corner = entry(first, tap);
  std::vector<Val> rows(count);
  for (int r = 0; r < count; ++r) {
    rows[r] = k_.load(DType::I64, corner + r * gemm_.taps * kAddressBytes);
  }
  return rows;
}

Val first_column_of(Kernel& k, const Gemm& gemm, Val batch) {
  return gemm.batch_axes.empty() ? batch * k.size(gemm.right.columns()) : Val(0);
}

}  // namespace kiln::cpu
