#pragma once

#include "targets/cpu/kernels/scaled/rows.h"
#include "targets/cpu/kernels/winograd/winograd.h"

namespace kiln::cpu {

// The matrix products between Winograd's two transforms, for a block of tiles, and the scratch that
// they read and write. A tile is a row of each matrix.
class WinogradProducts {
 public:
  // A vector for each point of one tile, in row-major order.
  struct Points {
    Val start;
    int64_t stride;
  };

  WinogradProducts(Kernel& kernel, const ProductConfig& config, int64_t channels);

  int64_t block_rows() const { return block_rows_; }
  int64_t steps() const { return steps_; }  // that a register tile takes through the channels
  Val filters(Val panel) const { return weights_ + panel * panel_bytes_; }

  // `write` is given the place for the tile's transformed input, which is f32 or centred i16.
  void set_input(Val row, const std::function<void(const Points&)>& write) const;
  // Those that fill the last register tile are multiplied too, and old scratch could read as slow
  // denormals.
  void clear_rows_from(Val row) const;

  void multiply(Val panel, Val rows, int vectors) const;
  Points sums(Val row) const { return {sums_ + row * line_bytes_, sum_bytes_}; }

 private:
  using Product = WinogradTransform::Product;

  int64_t tile_scales_bytes() const { return tile_.points() * scaler_->scales_bytes(); }
  Product product_of(const std::vector<Val>& place, Val number) const;
  void prefetch_filters(RegisterTile& tile, Val panel, Val rows_done) const;
  TileValues add_products(RegisterTile& tile, Val first_row, Val panel, Val count,
                          const std::function<Product(Val number)>& product) const;

  Kernel& k_;
  Arithmetic arithmetic_;
  WinogradTile tile_;
  int tile_rows_;
  int64_t block_rows_;
  int64_t steps_;
  int64_t line_bytes_;    // of a panel
  int64_t matrix_bytes_;  // of one transformed tap of a panel
  int64_t panel_bytes_;
  std::optional<RowScaler> scaler_;
  int64_t input_row_bytes_;
  int64_t input_point_bytes_;
  int64_t sum_bytes_;
  Val inputs_;  // [point, tile, channel]
  Val scales_;  // of scaled inputs: [tile, point, block]
  Val sums_;    // [sum, tile, output of the panel]
  Val weights_;
};

}  // namespace kiln::cpu
