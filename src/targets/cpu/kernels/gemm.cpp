#include "targets/cpu/kernels/gemm.h"

#include <algorithm>

#include "base/format.h"
#include "targets/cpu/kernels/register_tile.h"
#include "targets/cpu/kernels/tile.h"
#include "targets/cpu/tune.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kAddressBytes = 8;

// A work item is one panel of columns times one block of rows. The panels of a block follow each
// other, so its rows stay in cache while the right operand streams past.
class GemmEmitter {
 public:
  GemmEmitter(Kernel& kernel, const Gemm& gemm, const Fusion& fusion)
      : k_(kernel),
        gemm_(gemm),
        dtype_(gemm.result.dtype()),
        columns_(gemm.right.columns()),
        is_prepacked_(gemm.right.view.is_constant()),
        tile_(choose_tile(kernel.machine(), dtype_, gemm.rows, columns_)),
        width_(tile_.vectors * kernel.machine().lanes()),
        panels_(ceil_div(columns_, width_)),
        panel_bytes_(gemm.right.depth() * width_ * size_of(dtype_)),
        start_(kernel, fusion, {gemm.column_axis}) {
    const Dim tiles = ceil_div(gemm.rows, tile_.rows);
    blocks_ = ceil_div(tiles, most_tiles_in_block());
    block_tiles_ = max(ceil_div(tiles, max(blocks_, 1)), 1);
    blocks_ = ceil_div(tiles, block_tiles_);
    table_ = k_.reserve_scratch(block_tiles_ * tile_.rows * gemm.taps * kAddressBytes);
    right_ = is_prepacked_ ? k_.address(pack_panels(k_.context().weights, gemm.right, width_))
                           : k_.reserve_scratch(panel_bytes_);
  }

  void emit() {
    Launch& launch = k_.launch();
    const Dim products = gemm_.right.batches() * gemm_.rows * gemm_.right.depth();
    launch.description += format(" [{}x{}]", tile_.rows, width_);
    launch.items = gemm_.right.batches() * blocks_ * panels_;
    launch.flops = 2 * products * columns_;
    launch.instructions = products * ceil_div(columns_, k_.machine().lanes());

    const Val panels = k_.size(panels_);
    k_.loop(quotient(k_.begin(), panels), quotient(k_.end() + panels - 1, panels), 1, [&](Val i) {
      const std::vector<Val> place = k_.coordinates(i, {gemm_.right.batches(), blocks_});
      const Val block_rows = k_.size(block_tiles_ * tile_.rows);
      const Val first_row = place[1] * block_rows;
      const Block block{place[0], first_row,
                        no_more_than(block_rows, k_.size(gemm_.rows) - first_row)};
      fill_table(block);
      k_.loop(no_less_than(k_.begin() - i * panels, 0), no_more_than(k_.end() - i * panels, panels),
              1, [&](Val panel) { emit_item(block, panel); });
    });
  }

 private:
  struct Block {
    Val batch;
    Val first_row;
    Val rows;
  };

  int64_t most_tiles_in_block() const {
    const Machine& machine = k_.machine();
    const int64_t tile_bytes =
        std::max<int64_t>(typical(gemm_.fresh_depth), 1) * size_of(dtype_) * tile_.rows;
    // Weights that stay in L2 are cheap to read again, so the rows can stay in L1.
    if (is_prepacked_ && typical(panel_bytes_ * panels_) <= machine.l2_bytes / tune("SMALLW", 4)) {
      return std::clamp<int64_t>(machine.l1_bytes / 2 / tile_bytes, tune("SMIN", 4),
                                 tune("SMAX", 8));
    }
    return std::clamp<int64_t>(machine.l2_bytes * tune("L2", 3) / 8 / tile_bytes, tune("LMIN", 8),
                               tune("LMAX", 64));
  }

  Val table_entry(Val row, Val tap) const {
    return table_ + row * (gemm_.taps * kAddressBytes) + tap * kAddressBytes;
  }

  // Lists where each row's taps are. Rows past the end, which fill the last tile, repeat the last.
  void fill_table(const Block& block) {
    const Val whole_tiles = quotient(block.rows + (tile_.rows - 1), tile_.rows);
    k_.loop(whole_tiles * tile_.rows, [&](Val row) {
      gemm_.locate(block.batch, block.first_row + no_more_than(row, block.rows - 1),
                   [&](Val tap, Val address) { k_.store(table_entry(row, tap), address); });
    });
  }

  void emit_item(const Block& block, Val panel) {
    const int lanes = k_.machine().lanes();
    const auto whole = [&] { emit_panel(block, panel, std::vector(tile_.vectors, Lanes{lanes})); };
    const Dim left_over = floor_mod(columns_, width_);
    const auto last = [&] {
      std::vector<Lanes> columns;
      for (int64_t first = 0; first < std::min(left_over.upper(), width_); first += lanes) {
        columns.push_back({lanes, k_.size(min(left_over - first, lanes))});
      }
      emit_panel(block, panel, columns);
    };
    if (left_over == 0) return whole();
    if (panels_ == 1) return last();
    k_.when(panel < k_.size(floor_div(columns_, width_)), whole, last);
  }

  void emit_panel(const Block& block, Val panel, const std::vector<Lanes>& columns) {
    Val first_column = panel * width_;
    Val right = right_;
    if (is_prepacked_) {
      right = right + (block.batch * k_.size(panels_) + panel) * k_.size(panel_bytes_);
    } else {
      emit_pack_panel(k_, gemm_.right, block.batch, first_column, columns, width_, right);
    }
    if (gemm_.batch_axes.empty()) first_column = first_column + block.batch * k_.size(columns_);
    const Expression matrix = start_.at(gemm_.batch_axes, block.batch);
    const bool tiles_are_whole = floor_mod(gemm_.rows, tile_.rows) == 0;

    k_.loop(0, block.rows, tile_.rows, [&](Val row) {
      const auto at_row = [&](Val r) {
        return matrix.at(gemm_.row_axes, block.first_row + row + r);
      };
      if (tune("PFOUT", 0)) {
        k_.loop(tile_.rows, [&](Val r) {
          at_row(r).across(first_column + (width_ - 1), {}).prefetch(gemm_.row_axes);
        });
      }
      const Tile tile{multiply(row, right, static_cast<int>(columns.size())),
                      tiles_are_whole ? Val(tile_.rows) : block.rows - row, first_column, columns};
      finish_tile(k_, tile, gemm_.result, typical(gemm_.right.depth()), at_row);
    });
  }

  std::vector<std::vector<Val>> multiply(Val first_row, Val panel, int vectors) {
    const int64_t panel_stride = width_ * size_of(dtype_);
    RegisterTile sums(k_, dtype_, {tile_.rows, vectors});
    if (is_prepacked_ && tune("PF", 1) &&
        typical(panel_bytes_ * panels_) > k_.machine().l2_bytes / 16) {
      // Each tile of the block fetches its share of the next panel.
      const Dim block_rows = block_tiles_ * tile_.rows;
      sums.prefetch_ahead(
          panel + k_.size(panel_bytes_) + first_row * k_.size(floor_div(panel_bytes_, block_rows)),
          k_.size(ceil_div(RegisterTile::kUnroll * panel_stride, block_tiles_)));
    }
    k_.loop(gemm_.taps, [&](Val tap) {
      const Val entry = table_entry(first_row, tap);
      std::vector<Val> rows(tile_.rows);
      for (int r = 0; r < tile_.rows; ++r) {
        rows[r] = k_.load(DType::I64, entry + r * gemm_.taps * kAddressBytes);
      }
      sums.accumulate(rows, panel + tap * k_.size(gemm_.tap_depth * panel_stride), panel_stride,
                      gemm_.tap_depth);
    });
    return sums.values();
  }

  Kernel& k_;
  const Gemm& gemm_;
  DType dtype_;
  Dim columns_;
  bool is_prepacked_;
  TileShape tile_;
  int64_t width_;  // of a panel
  Dim panels_;
  Dim panel_bytes_;
  Expression start_;
  Dim blocks_;
  Dim block_tiles_;
  Val table_;
  Val right_;
};

}  // namespace

void emit_gemm(Kernel& k, const Gemm& gemm, const Fusion& fusion) {
  GemmEmitter(k, gemm, fusion).emit();
}

}  // namespace kiln::cpu
