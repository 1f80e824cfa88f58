#include "targets/cpu/kernels/blocked_gemm.h"

#include <algorithm>

#include "targets/cpu/code/narrow.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/quantized_panels.h"
#include "targets/cpu/kernels/scaled/gemm_rows.h"
#include "targets/cpu/kernels/staged_rows.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

class GemmEmitter final : public BlockEmitter {
 public:
  GemmEmitter(Kernel& kernel, const ProductConfig& config)
      : k_(kernel),
        gemm_(config.gemm_of(kernel)),
        arithmetic_(config.arithmetic),
        dtype_(arithmetic_.sum),
        left_encoding_(kernel, 0),
        right_encoding_(kernel, 1),
        lines_(panel_lines(config, gemm_.right.depth())),
        columns_(gemm_.right.columns()),
        is_prepacked_(config.is_packed),
        tile_(config.tile),
        width_(config.width),
        panels_(ceil_div(columns_, width_)),
        panel_bytes_(lines_ * width_ * arithmetic_.right_group_bytes()),
        block_tiles_(config.block_tiles),
        blocks_(ceil_div(ceil_div(gemm_.rows, tile_.rows), block_tiles_)),
        start_(kernel, {gemm_.column_axis}),
        table_(kernel, gemm_, block_tiles_ * tile_.rows),
        right_(is_prepacked_ ? address_of(ProductConfig::kPacked)
                             : k_.reserve_scratch(panel_bytes_)) {
    if (arithmetic_.is_scaled()) {
      scaled_.emplace(kernel, gemm_, table_, depth_blocks(config, gemm_.right.depth().constant()),
                      address_of(ProductConfig::kPerChannel), block_tiles_ * tile_.rows);
    } else if (arithmetic_.group() > 1) {
      staged_.emplace(kernel, gemm_, left_encoding_, arithmetic_.left, block_tiles_ * tile_.rows);
    }
    if (arithmetic_.widens_floats()) widened_ = k_.reserve_scratch(lines_ * width_ * kFloatBytes);
    if (size_of(arithmetic_.left) == 1) column_sums_ = address_of(ProductConfig::kPerChannel);
    if (kernel.fusion().anchor->as<WeightOnlyMatMul>())
      quantized_.emplace(kernel, address_of(ProductConfig::kPacked), width_);
  }

  Work work() const override {
    return product_work(gemm_, {gemm_.right.batches(), blocks_}, arithmetic_.group(),
                        k_.machine().lanes());
  }

  Dim panels() const override { return panels_; }

  void begin(const Region& block) override {
    const Val block_rows = k_.size(block_tiles_ * tile_.rows);
    const Val first_row = block[1] * block_rows;
    block_ = {block[0], first_row, no_more_than(block_rows, k_.size(gemm_.rows) - first_row)};
  }

  void stage() override {
    const Val tiles = quotient(block_.rows + (tile_.rows - 1), tile_.rows);
    table_.fill(block_.batch, block_.first_row, block_.rows, tiles * tile_.rows);
    if (staged_) staged_->fill(table_, block_.rows);
    if (scaled_) scaled_->fill(tiles * tile_.rows);
  }

  void emit(Val panel) override {
    with_columns_of(k_, panel, columns_, width_, [&](const std::vector<Lanes>& columns) {
      k_.when(
          has_few_rows(block_), [&] { emit_few_rows(block_, panel, columns); },
          [&] { emit_panel(block_, panel, columns); });
    });
  }

 private:
  struct Block {
    Val batch;
    Val first_row;
    Val rows;
  };

  Val address_of(ProductConfig::Operand operand) {
    return k_.address(k_.operands().views[operand]);
  }

  int few_rows() const { return std::min(QuantizedPanels::kFewRows, tile_.rows); }

  Val has_few_rows(const Block& block) const {
    if (!quantized_) return 0;
    return (gemm_.rows.is_constant() ? k_.size(gemm_.rows) : block.rows) <= few_rows();
  }

  // Multiplies by quantised weights as they are decoded.
  void emit_few_rows(const Block& block, Val panel, const std::vector<Lanes>& columns) {
    const auto emit_tile = [&](int64_t rows) {
      const auto sums = quantized_->multiply(table_.addresses(0, static_cast<int>(rows), 0), panel,
                                             static_cast<int>(columns.size()));
      finish_tile(k_, {sums, block.rows, panel * width_, columns}, gemm_.result(),
                  typical(gemm_.right.depth()),
                  [&](Val row) { return start_.at(gemm_.row_axes, block.first_row + row); });
    };
    if (gemm_.rows.is_constant()) return emit_tile(gemm_.rows.constant());
    k_.when(block.rows == 1, [&] { emit_tile(1); }, [&] { emit_tile(few_rows()); });
  }

  void emit_panel(const Block& block, Val panel, const std::vector<Lanes>& columns) {
    const Val number = block.batch * k_.size(panels_) + panel;
    Val right = right_;
    if (is_prepacked_) {
      right = right + number * k_.size(panel_bytes_);
    } else if (quantized_) {
      quantized_->unpack(panel, static_cast<int>(columns.size()), right);
    } else {
      emit_pack_panel(k_, gemm_.right, right_encoding_, arithmetic_, block.batch, panel * width_,
                      columns, width_, right);
    }
    const Val first_column = first_column_of(k_, gemm_, block.batch) + panel * width_;
    const Expression matrix = start_.at(gemm_.batch_axes, block.batch);
    const auto emit_tile = [&](Val row, int rows, Val valid_rows, std::optional<Val> widened = {}) {
      const auto at_row = [&](Val r) {
        return matrix.at(gemm_.row_axes, block.first_row + row + r);
      };
      prefetch_results(at_row, rows, first_column + width_);
      const Arithmetic arithmetic = widened ? Arithmetic::plain(dtype_) : arithmetic_;
      RegisterTile sums(k_, arithmetic, {rows, static_cast<int>(columns.size())});
      rows > 1 && !has_one_tile() ? prefetch_operands(sums, panel, right, row)
                                  : stream_weights(sums, right);
      const TileValues products =
          multiply(sums, row, widened.value_or(right), width_ * arithmetic.right_group_bytes());
      const Tile tile{less_zero_point(products, number), valid_rows, first_column, columns};
      finish_tile(k_, tile, gemm_.result(), typical(lines_), at_row);
    };
    const auto whole_tiles = [&] {
      const std::optional<Val> widened = widen_panel(right);
      k_.loop(0, block.rows, tile_.rows, [&](Val row) {
        const bool is_whole = floor_mod(gemm_.rows, tile_.rows) == 0;
        emit_tile(row, tile_.rows, is_whole ? Val(tile_.rows) : block.rows - row, widened);
      });
    };
    if (quantized_ || !gemm_.often_has_one_row || gemm_.rows.is_constant()) return whole_tiles();
    k_.when(
        block.rows <= tile_.rows / 3,
        [&] { k_.loop(block.rows, [&](Val row) { emit_tile(row, 1, 1); }); }, whole_tiles);
  }

  bool has_one_tile() const { return gemm_.rows.upper() <= tile_.rows; }

  // Where several tiles read 16-bit weights, those are widened once.
  std::optional<Val> widen_panel(Val panel) {
    if (!arithmetic_.widens_floats() || has_one_tile()) return std::nullopt;
    const int lanes = k_.machine().lanes();
    k_.loop(0, k_.size(lines_ * width_), lanes, [&](Val i) {
      const Val x = k_.load(arithmetic_.right, panel + i * size_of(arithmetic_.right), {lanes});
      k_.store(widened_ + i * kFloatBytes, to_f32(k_.machine(), x), {lanes});
    });
    return widened_;
  }

  // For a tile that reads each weight once, and so only waits for memory.
  void stream_weights(RegisterTile& sums, Val right) {
    if (!is_prepacked_ || typical(panel_bytes_ * panels_) <= k_.machine().l1_bytes) return;
    sums.prefetch_ahead(right + kStreamingDistance,
                        RegisterTile::kUnroll * width_ * arithmetic_.right_group_bytes());
  }

  // Bytes are multiplied with their zero point still in them.
  TileValues less_zero_point(TileValues values, Val panel_number) const {
    if (!column_sums_) return values;
    const int lanes = k_.machine().lanes();
    const Val zero =
        convert(left_encoding_.as_operand(left_encoding_.zero(), arithmetic_.left), dtype_);
    for (int64_t v = 0; v < std::ssize(values[0]); ++v) {
      const Val address = *column_sums_ + (panel_number * width_ + v * lanes) * size_of(dtype_);
      const Val excess = k_.load(dtype_, address, {lanes}) * zero;
      for (std::vector<Val>& row : values) row[v] = row[v] - excess;
    }
    return values;
  }

  // Whether so many elements will have left L2 since an earlier step touched them.
  bool is_large(const Dim& elements) const {
    return typical(elements) * size_of(left_encoding_.dtype()) > k_.machine().l2_bytes / 2;
  }

  // The epilogue's memory for a tile that comes later: it is too scattered to be foreseen.
  void prefetch_results(const RowFinder& at_row, int rows, Val first_column) const {
    if (!is_large(gemm_.rows * columns_)) return;
    for (int row = 0; row < rows; ++row) {
      for (int64_t last = width_ - 1; last >= 0; last -= kCacheLineBytes / size_of(dtype_)) {
        at_row(row).across(first_column + last, {}).prefetch(gemm_.row_axes);
      }
    }
  }

  // Each tile fetches its share of the next panel, and of the next block.
  void prefetch_operands(RegisterTile& sums, Val panel, Val right, Val row) {
    const Dim block_rows = block_tiles_ * tile_.rows;
    const int64_t turn_bytes = RegisterTile::kUnroll * size_of(dtype_);
    if (is_prepacked_ && typical(panel_bytes_ * panels_) > k_.machine().l1_bytes) {
      sums.prefetch_ahead(
          right + k_.size(panel_bytes_) + row * k_.size(floor_div(panel_bytes_, block_rows)),
          k_.size(ceil_div(RegisterTile::kUnroll * width_ * arithmetic_.right_group_bytes(),
                           block_tiles_)));
    }
    if (gemm_.rows_are_dense && blocks_ != 1 && is_large(gemm_.rows * gemm_.tap_depth)) {
      const Dim row_bytes = gemm_.tap_depth * size_of(left_encoding_.dtype());
      const Val next_block = table_.addresses(0, 1, 0)[0] + k_.size(block_rows * row_bytes);
      sums.prefetch_ahead(
          next_block + (panel * k_.size(block_rows) + row) * k_.size(ceil_div(row_bytes, panels_)),
          k_.size(ceil_div(turn_bytes * tile_.rows, panels_)));
    }
  }

  TileValues multiply(RegisterTile& sums, Val first_row, Val panel, int64_t panel_stride) {
    if (scaled_) return scaled_->multiply(sums, first_row, panel, panel_stride);
    const int row_count = sums.shape().rows;
    if (staged_) {
      sums.accumulate(staged_->addresses(first_row, row_count), panel, panel_stride, lines_);
      return sums.values();
    }
    k_.loop(gemm_.taps, [&](Val tap) {
      sums.accumulate(table_.addresses(first_row, row_count, tap),
                      panel + tap * k_.size(gemm_.tap_depth * panel_stride), panel_stride,
                      gemm_.tap_depth);
    });
    return sums.values();
  }

  Kernel& k_;
  const Gemm gemm_;
  Arithmetic arithmetic_;
  DType dtype_;  // of the sums
  Encoding left_encoding_;
  Encoding right_encoding_;
  Dim lines_;  // of a panel
  Dim columns_;
  bool is_prepacked_;
  TileShape tile_;
  int64_t width_;  // of a panel
  Dim panels_;
  Dim panel_bytes_;
  Dim block_tiles_;
  Dim blocks_;
  Expression start_;
  RowTable table_;
  Val right_;
  Val widened_;
  std::optional<QuantizedPanels> quantized_;
  std::optional<StagedRows> staged_;
  std::optional<ScaledGemmRows> scaled_;
  std::optional<Val> column_sums_;
  Block block_;
};

}  // namespace

std::unique_ptr<BlockEmitter> blocked_gemm_emitter(Kernel& k, const ProductConfig& config) {
  return std::make_unique<GemmEmitter>(k, config);
}

}  // namespace kiln::cpu
