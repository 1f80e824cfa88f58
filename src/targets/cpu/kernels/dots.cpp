#include "targets/cpu/kernels/dots.h"

#include <algorithm>

#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/row_table.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

// A region is a few rows.
class DotEmitter final : public Emitter {
 public:
  DotEmitter(Kernel& kernel, const ProductConfig& config)
      : k_(kernel),
        gemm_(config.gemm_of(kernel)),
        dtype_(config.arithmetic.sum),
        columns_(gemm_.right.columns().constant()),
        rows_(config.tile.rows),
        column_bytes_(gemm_.right.depth().constant() * size_of(dtype_)),
        start_(kernel, {gemm_.column_axis}),
        table_(kernel, gemm_, rows_),
        right_(kernel.address(kernel.operands().views[ProductConfig::kPacked])) {}

  Work work() const override {
    return product_work(gemm_, {gemm_.right.batches(), ceil_div(gemm_.rows, rows_)}, 1,
                        k_.machine().lanes());
  }

  void emit(const Region& region) override {
    const Val batch = region[0];
    const Val first = region[1] * rows_;
    const Val left = k_.size(gemm_.rows) - first;
    table_.fill(batch, first, left, rows_);
    const Expression matrix = start_.at(gemm_.batch_axes, batch);
    const Tile tile{multiply(right_ + batch * (columns_ * column_bytes_)),
                    left,
                    first_column_of(k_, gemm_, batch),
                    {{k_.machine().lanes(), columns_}}};
    finish_tile(k_, tile, gemm_.result(), typical(gemm_.right.depth()),
                [&](Val row) { return matrix.at(gemm_.row_axes, first + row); });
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
  const Gemm gemm_;
  DType dtype_;
  int64_t columns_;
  int64_t rows_;
  int64_t column_bytes_;
  Expression start_;
  RowTable table_;
  Val right_;  // [batch, column, depth]
};

}  // namespace

std::unique_ptr<Emitter> dots_emitter(Kernel& k, const ProductConfig& config) {
  return std::make_unique<DotEmitter>(k, config);
}

}  // namespace kiln::cpu
