#include "targets/cpu/kernels/panels.h"

#include <algorithm>

namespace kiln::cpu {
namespace {

// The offset of each position along `axes`, in row-major order.
Sizes offsets_along(const View& view, const Axes& axes) {
  Sizes offsets{0};
  for (const int axis : axes) {
    Sizes finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis].constant(); ++i) {
        finer.push_back(offset + i * view.strides[axis].constant());
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

template <class Bits>
void copy_panels(const RightOperand& operand, int64_t width, Bits* out) {
  const View& view = operand.view;
  const Bits* source = view.buffer->contents.data<Bits>() + view.offset.constant();
  const Sizes depth_offsets = offsets_along(view, operand.depth_axes);
  const int64_t columns = operand.columns().constant();
  const int64_t stride = view.strides[operand.column_axis].constant();
  for (const int64_t batch_offset : offsets_along(view, operand.batch_axes)) {
    for (int64_t first = 0; first < columns; first += width) {
      const int64_t count = std::min(width, columns - first);
      for (const int64_t depth_offset : depth_offsets) {
        const Bits* line = source + batch_offset + depth_offset + first * stride;
        for (int64_t i = 0; i < count; ++i) out[i] = line[i * stride];
        std::fill(out + count, out + width, 0);
        out += width;
      }
    }
  }
}

}  // namespace

View pack_panels(WeightStore& store, const RightOperand& operand, int64_t width) {
  const DType dtype = operand.view.dtype();
  Tensor packed = store.allocate(
      dtype,
      to_sizes({operand.batches(), ceil_div(operand.columns(), width), operand.depth(), width}));
  if (size_of(dtype) == 4) {
    copy_panels(operand, width, packed.mutable_data<uint32_t>());
  } else {
    copy_panels(operand, width, packed.mutable_data<uint64_t>());
  }
  return constant_view(std::move(packed));
}

void with_columns_of(Kernel& k, Val panel, const Dim& count, int64_t width,
                     const std::function<void(const std::vector<Lanes>&)>& body) {
  const int lanes = k.machine().lanes();
  const Dim left_over = floor_mod(count, width);
  const auto whole = [&] { body(std::vector(width / lanes, Lanes{lanes})); };
  const auto last = [&] {
    std::vector<Lanes> columns;
    for (int64_t first = 0; first < std::min(left_over.upper(), width); first += lanes) {
      columns.push_back({lanes, k.size(min(left_over - first, lanes))});
    }
    body(columns);
  };
  if (left_over == 0) return whole();
  if (count.upper() < width) return last();
  k.when(panel < k.size(floor_div(count, width)), whole, last);
}

void emit_pack_panel(Kernel& k, const RightOperand& operand, Val batch, Val first_column,
                     const std::vector<Lanes>& columns, int64_t width, Val destination) {
  const View& view = operand.view;
  const int64_t bytes = size_of(view.dtype());
  const Val stride = k.stride(view, operand.column_axis);
  const Val corner = k.address(view) + k.offset(view, view.shape, operand.batch_axes, batch) +
                     first_column * stride;
  k.loop(k.size(operand.depth()), [&](Val step) {
    const Val line = corner + k.offset(view, view.shape, operand.depth_axes, step);
    int64_t column = 0;
    for (const Lanes& lanes : columns) {
      k.store(destination + step * (width * bytes) + column * bytes,
              k.load_strided(view.dtype(), line + stride * column, stride, lanes), {lanes.width});
      column += lanes.width;
    }
  });
}

}  // namespace kiln::cpu
