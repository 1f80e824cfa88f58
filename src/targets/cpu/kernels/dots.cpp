#include "targets/cpu/kernels/dots.h"

#include <algorithm>

#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

// A work item is a few rows.
class DotEmitter {
 public:
  DotEmitter(Kernel& kernel, const Gemm& gemm, const Fusion& fusion)
      : k_(kernel),
        gemm_(gemm),
        dtype_(gemm.result.dtype()),
        columns_(gemm.right.columns().constant()),
        rows_(std::clamp<int64_t>(typical(gemm.rows), 1, std::max<int64_t>(8 / columns_, 2))),
        column_bytes_(gemm.right.depth().constant() * size_of(dtype_)),
        start_(kernel, fusion, {gemm.column_axis}),
        table_(kernel, gemm, rows_),
        right_(kernel.address(
            pack_panels(kernel.context().weights, gemm.right, 1, Arithmetic::plain(dtype_)))) {}

  void emit() {
    k_.launch().description += " [dot products]";
    const Shape grid{gemm_.right.batches(), ceil_div(gemm_.rows, rows_)};
    k_.for_each_item(element_count(grid), [&](Val item) {
      const std::vector<Val> place = k_.coordinates(item, grid);
      const Val first = place[1] * rows_;
      const Val left = k_.size(gemm_.rows) - first;
      table_.fill(place[0], first, left, rows_);
      const Expression matrix = start_.at(gemm_.batch_axes, place[0]);
      finish_tile(k_,
                  {multiply(right_ + place[0] * (columns_ * column_bytes_)),
                   left,
                   gemm_.first_column(k_, place[0]),
                   {{k_.machine().lanes(), columns_}}},
                  gemm_.result, typical(gemm_.right.depth()),
                  [&](Val row) { return matrix.at(gemm_.row_axes, first + row); });
    });
  }

 private:
  std::vector<std::vector<Val>> multiply(Val right) {
    const Val zeros = k_.typed(0, dtype_, k_.machine().lanes());
    std::vector<Var> sums;  // row after row
    sums.reserve(rows_ * columns_);
    for (int64_t i = 0; i < rows_ * columns_; ++i) sums.emplace_back(zeros);
    const int64_t depth = gemm_.tap_depth.constant();
    k_.loop(gemm_.taps, [&](Val tap) {
      const std::vector<Val> rows = table_.addresses(0, static_cast<int>(rows_), tap);
      const Val columns = right + tap * (depth * size_of(dtype_));
      k_.sweep(0, depth, depth, [&](Val step, Lanes lanes) {
        const Val offset = step * size_of(dtype_);
        for (int64_t i = 0; i < rows_ * columns_; ++i) {
          const Val x = k_.load(dtype_, rows[i / columns_] + offset, lanes);
          const Val w = k_.load(dtype_, columns + offset + i % columns_ * column_bytes_, lanes);
          sums[i].set(multiply_add(x, w, sums[i].get()));
        }
      });
    });
    std::vector<std::vector<Val>> values(rows_, {zeros});
    for (int64_t i = 0; i < rows_ * columns_; ++i) {
      Val& row = values[i / columns_][0];
      row = with_lane(row, static_cast<int>(i % columns_),
                      combine_lanes(Reduction::Sum, sums[i].get()));
    }
    return values;
  }

  Kernel& k_;
  const Gemm& gemm_;
  DType dtype_;
  int64_t columns_;
  int64_t rows_;
  int64_t column_bytes_;
  Expression start_;
  RowTable table_;
  Val right_;  // [batch, column, depth]
};

}  // namespace

bool prefers_dots(const Machine& machine, const Gemm& gemm) {
  if (!gemm.right.view.is_constant() || gemm.right.columns().constant() > machine.lanes() / 2) {
    return false;
  }
  // In instructions for one row. Summing the lanes takes some eight for each column.
  const int64_t vectors = gemm.taps * ceil_div(gemm.tap_depth, machine.lanes()).constant();
  return (vectors + 8) * gemm.right.columns().constant() + vectors < gemm.right.depth().constant();
}

void emit_dots(Kernel& k, const Gemm& gemm, const Fusion& fusion) {
  DotEmitter(k, gemm, fusion).emit();
}

}  // namespace kiln::cpu
