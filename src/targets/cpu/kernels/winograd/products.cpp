#include "targets/cpu/kernels/winograd/products.h"

#include <algorithm>

namespace kiln::cpu {
namespace {

// A stride that spreads the points over all sets of the cache.
int64_t odd_lines(int64_t bytes) {
  return ((bytes + kCacheLineBytes - 1) / kCacheLineBytes | 1) * kCacheLineBytes;
}

}  // namespace

WinogradProducts::WinogradProducts(Kernel& kernel, const ProductConfig& config, int64_t channels)
    : k_(kernel),
      arithmetic_(config.arithmetic),
      tile_(tile_of(config)),
      tile_rows_(config.tile.rows),
      block_rows_(config.block_tiles.constant() * tile_rows_),
      steps_(ceil_div(channels, arithmetic_.group()).constant()),
      line_bytes_(config.width * size_of(arithmetic_.sum)),
      matrix_bytes_(panel_lines(config, channels).constant() * line_bytes_),
      panel_bytes_(tile_.filters() * matrix_bytes_),
      sum_bytes_(odd_lines(block_rows_ * line_bytes_)),
      weights_(kernel.address(kernel.operands().views[ProductConfig::kPacked])) {
  const int vector_bytes = kernel.machine().vector_bytes;
  input_row_bytes_ = round_up(steps_ * size_of(arithmetic_.sum), vector_bytes).constant();
  if (arithmetic_.is_scaled()) {
    scaler_.emplace(kernel, depth_blocks(config, channels), channels, tile_.points());
    input_row_bytes_ = scaler_->row_bytes();
    scales_ = kernel.reserve_scratch(block_rows_ * tile_scales_bytes() + vector_bytes);
  }
  input_point_bytes_ = odd_lines(block_rows_ * input_row_bytes_);
  inputs_ = kernel.reserve_scratch(tile_.points() * input_point_bytes_);
  sums_ = kernel.reserve_scratch(tile_.sums() * sum_bytes_);
}

void WinogradProducts::set_input(Val row, const std::function<void(const Points&)>& write) const {
  const Val start = inputs_ + row * input_row_bytes_;
  if (!scaler_) return write({start, input_point_bytes_});
  write({scaler_->input(0), scaler_->input_bytes()});
  scaler_->round(tile_.points(), start, input_point_bytes_, scales_ + row * tile_scales_bytes());
}

void WinogradProducts::clear_rows_from(Val row) const {
  const Val end = quotient(row + (tile_rows_ - 1), tile_rows_) * tile_rows_;
  const auto clear = [&](Val start, int64_t row_bytes) {
    k_.loop(start + row * row_bytes, start + end * row_bytes, k_.machine().vector_bytes,
            [&](Val address) { k_.store(address, k_.typed(0, kFloat), {k_.machine().lanes()}); });
  };
  if (scaler_) return clear(scales_, tile_scales_bytes());
  k_.loop(tile_.points(),
          [&](Val point) { clear(inputs_ + point * input_point_bytes_, input_row_bytes_); });
}

void WinogradProducts::multiply(Val panel, Val rows, int vectors) const {
  const Var done(k_.typed(0, DType::I64));  // products
  k_.loop(tile_.sums(), [&](Val sum) {
    const std::vector<Val> place = k_.coordinates(sum, {tile_.down.sums(), tile_.across.sums()});
    const Val count = tile_.down.products_in(place[0]) * tile_.across.products_in(place[1]);
    const auto product = [&](Val number) {
      return count.is(1) ? Product{sum, sum} : product_of(place, number);
    };
    k_.loop(0, rows, tile_rows_, [&](Val first) {
      RegisterTile tile(k_, arithmetic_, {tile_rows_, vectors});
      prefetch_filters(tile, panel, done.get() * block_rows_ + first * count);
      store_tile(k_, add_products(tile, first, panel, count, product),
                 sums(first).start + sum * sum_bytes_, line_bytes_);
    });
    done.set(done.get() + count);
  });
}

// Along both axes. There are one or two across.
WinogradProducts::Product WinogradProducts::product_of(const std::vector<Val>& place,
                                                       Val number) const {
  const Val shift = tile_.across.products_in(place[1]) - 1;
  const Product down = tile_.down.product(place[0], number >> shift);
  const Product across = tile_.across.product(place[1], number & shift);
  return {down.input * tile_.across.span() + across.input,
          down.filter * tile_.across.filters() + across.filter};
}

// The register tiles share the fetching of filters that are a little way ahead. At stride 2, the
// first sums already need those of the second row.
void WinogradProducts::prefetch_filters(RegisterTile& tile, Val panel, Val rows_done) const {
  const int64_t ahead =
      matrix_bytes_ * (tile_.across.stride() == 1 ? 1 : tile_.across.filters() + 2);
  const int64_t row_share = panel_bytes_ / tile_.points() / block_rows_;
  tile.prefetch_ahead(filters(panel) + std::max<int64_t>(ahead, 32768) + rows_done * row_share,
                      ceil_div(row_share * tile_rows_ * RegisterTile::kUnroll, steps_).constant());
}

TileValues WinogradProducts::add_products(RegisterTile& tile, Val first_row, Val panel, Val count,
                                          const std::function<Product(Val)>& product) const {
  const auto operands = [&](Val number) {
    const auto [point, filter] = product(number);
    ScaledRows rows{inputs_ + point * input_point_bytes_, input_row_bytes_, 0, 0};
    if (scaler_) {
      rows.scales = scales_ + point * scaler_->scales_bytes();
      rows.scales_stride = tile_scales_bytes();
    }
    return ScaledOperands{rows.from(first_row), filters(panel) + filter * matrix_bytes_};
  };
  if (scaler_) return scaled_products(k_, tile, scaler_->blocks(), line_bytes_, count, operands);
  k_.loop(count, [&](Val number) {
    const auto [rows, matrix] = operands(number);
    tile.accumulate(rows.addresses(tile_rows_), matrix, line_bytes_, steps_);
  });
  return tile.values();
}

}  // namespace kiln::cpu
