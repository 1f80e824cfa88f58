#include <algorithm>

#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/tile.h"
#include "targets/cpu/kernels/winograd/direct.h"
#include "targets/cpu/kernels/winograd/grid.h"
#include "targets/cpu/kernels/winograd/guard.h"
#include "targets/cpu/kernels/winograd/products.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kBytes = 4;  // of a sum, and of one step of an operand

// The image is cut into tiles. At each point of the transform, the convolution is a matrix
// product with a row for each tile. The panels of a block of tiles share its transformed input.
// With floats, a tile that its guard finds uneven is convolved directly instead.
class WinogradEmitter final : public BlockEmitter {
 public:
  WinogradEmitter(Kernel& kernel, const ProductConfig& config, const Window& window)
      : k_(kernel),
        arithmetic_(config.arithmetic),
        encoding_(kernel, 0),
        tile_(tile_of(config)),
        window_(window),
        result_(kernel.fusion().anchor->output()),
        shape_(kernel.fusion().shape),
        span_(tile_.across.span()),
        sums_(tile_.across.sums()),
        lanes_(kernel.machine().lanes()),
        channels_(kernel.fusion().anchor_input(1).shape[1].constant()),
        outputs_(kernel.fusion().anchor_input(1).shape[0]),
        tiles_(element_count(tile_grid(shape_, window, config.m))),
        register_tile_(config.tile),
        width_(config.width),
        panels_(ceil_div(outputs_, width_).constant()),
        products_(kernel, config, channels_),
        block_rows_(products_.block_rows()),
        start_(kernel, {1}),
        pixels_(kernel, operand(ProductConfig::kLeft), tile_.down.span(),
                TilePlace::pixel_columns(window, tile_), encoding_.zero()),
        halfway_(kernel.stack(tile_.points() * lanes_ * kBytes)) {
    if (is_integer(arithmetic_.sum)) return;
    guard_.emplace(kernel, tile_, operand(ProductConfig::kShares));
    direct_.emplace(kernel, tile_, channels_, width_);
    uneven_ = kernel.reserve_scratch((block_rows_ + 1) * kAddressBytes);
  }

  Work work() const override {
    return {{ceil_div(tiles_, block_rows_)},
            tiles_ * (tile_.points() * products_.steps() * panels_ * register_tile_.vectors),
            element_count(shape_) * (channels_ * 2 * tile_.taps)};
  }

  Dim panels() const override { return panels_; }

  void begin(const Region& block) override {
    first_ = block[0] * block_rows_;
    count_ = no_more_than(block_rows_, k_.size(tiles_) - first_);
  }

  void stage() override { transform_block(count_); }

  void emit(Val panel) override {
    k_.when(guard_ ? uneven_before(count_) < count_ : 1, [&] {
      with_columns_of(k_, panel, outputs_, width_, [&](const std::vector<Lanes>& columns) {
        products_.multiply(panel, count_, static_cast<int>(columns.size()));
      });
    });
    // In a branch that is marked as rare, LLVM would spill the sums.
    if (guard_) k_.when(uneven_before(count_) > 0, [&] { convolve_uneven(count_, panel); });
    const Val first_output = panel * width_;
    const Val last_output = no_more_than(first_output + width_, k_.size(outputs_));
    k_.loop(count_, [&](Val row) {
      const TilePlace place = place_of(row);
      const Val has_outputs = window_.dilation[0] == 1 ? 1 : place.columns() > 0;
      k_.when(has_outputs, [&] { transform_output(place, row, first_output, last_output); });
    });
  }

 private:
  const View& operand(ProductConfig::Operand index) const { return k_.operands().views[index]; }

  Val address_of(ProductConfig::Operand index) const { return k_.address(operand(index)); }

  TilePlace place_of(Val row) const { return {k_, window_, tile_, first_ + row}; }

  Val halfway(Val down, Val across) const {
    return halfway_ + down * (span_ * lanes_ * kBytes) + across * (lanes_ * kBytes);
  }

  // A whole vector for each point along one axis.
  std::vector<Val> load_line(DType dtype, int64_t count,
                             const std::function<Val(int64_t)>& address) {
    const int width = k_.machine().vector_bytes / static_cast<int>(size_of(dtype));
    std::vector<Val> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = k_.load(dtype, address(i), {width});
    return values;
  }

  DType transformed_type() const { return arithmetic_.is_scaled() ? kFloat : arithmetic_.left; }

  std::vector<Val> load_pixels(Val line, Val channel, const Lanes& lanes) {
    const DType dtype = encoding_.dtype();
    std::vector<Val> values(span_);
    for (int64_t i = 0; i < span_; ++i) {
      const Val address = pixels_.address(line, i) + channel * size_of(dtype);
      values[i] = encoding_.as_operand(k_.load(dtype, address, lanes), transformed_type());
    }
    return values;
  }

  void store_all(const std::vector<Val>& values, const std::function<Val(int64_t)>& address) {
    for (int64_t i = 0; i < std::ssize(values); ++i)
      k_.store(address(i), values[i], {values[i].lanes()});
  }

  Val uneven_before(Val row) { return k_.load(DType::I64, uneven_ + row * kAddressBytes); }
  Val is_uneven(Val row) { return uneven_before(row) < uneven_before(row + 1); }

  void transform_block(Val count) {
    if (guard_) k_.store(uneven_, k_.typed(0, DType::I64));
    k_.loop(count, [&](Val row) {
      const TilePlace place = place_of(row);
      place.find_pixels(pixels_);
      if (guard_) guard_->start_tile();
      products_.set_input(row, [&](const WinogradProducts::Points& to) { transform_input(to); });
      if (!guard_) return;
      const Val is_even = guard_->is_even(place.rows(), place.columns());
      k_.store(uneven_ + (row + 1) * kAddressBytes,
               uneven_before(row) + convert(~is_even, DType::I64));
    });
    if (guard_ && floor_mod(tiles_, register_tile_.rows) != 0) products_.clear_rows_from(count);
  }

  void transform_input(const WinogradProducts::Points& to) {
    const DType dtype = transformed_type();
    const int width = k_.machine().vector_bytes / static_cast<int>(size_of(dtype));
    k_.sweep(0, channels_, channels_, width, [&](Val channel, Lanes lanes) {
      const Val shares = guard_ ? guard_->shares_from(channel, lanes) : Val();
      const Val factors =
          arithmetic_.is_scaled()
              ? k_.load(kFloat, address_of(ProductConfig::kPerChannel) + channel * kBytes, lanes)
              : 1;
      k_.loop(tile_.down.span(), [&](Val line) {
        std::vector<Val> pixels = load_pixels(line, channel, lanes);
        if (guard_) guard_->add_line(line, pixels, shares);
        for (Val& pixel : pixels) pixel = pixel * factors;
        store_all(tile_.across.input(pixels), [&](int64_t i) { return halfway(line, i); });
      });
      k_.loop(span_, [&](Val across) {
        const Val column = to.start + channel * size_of(dtype) + across * to.stride;
        store_all(tile_.down.input(load_line(dtype, tile_.down.span(),
                                             [&](int64_t i) { return halfway(i, across); })),
                  [&](int64_t i) { return column + i * span_ * to.stride; });
      });
    });
  }

  // The results of an uneven tile take the places of its first sums.
  void convolve_uneven(Val count, Val panel) {
    const Val filters = arithmetic_.is_scaled()
                            ? address_of(ProductConfig::kFilters) +
                                  panel * (tile_.taps * channels_ * width_ * kBytes)
                            : direct_->recover_filters(products_.filters(panel));
    k_.loop(count, [&](Val row) {
      k_.when(is_uneven(row), [&] {
        place_of(row).find_pixels(pixels_);
        const WinogradProducts::Points to = products_.sums(row);
        direct_->convolve(pixels_, filters, to.start, to.stride);
      });
    });
  }

  void transform_output(const TilePlace& place, Val row, Val first_output, Val last_output) {
    const int m = tile_.across.outputs();
    const Val is_direct = guard_ ? is_uneven(row) : Val();
    const WinogradProducts::Points all = products_.sums(row);
    k_.sweep(first_output, last_output, outputs_, [&](Val output, Lanes lanes) {
      const Val source = all.start + (output - first_output) * kBytes;
      k_.loop(sums_, [&](Val across) {
        const Val column = source + across * all.stride;
        const auto product = [&](int64_t i) { return column + i * sums_ * all.stride; };
        store_all(tile_.down.output(load_line(arithmetic_.sum, tile_.down.sums(), product)),
                  [&](int64_t i) { return halfway(i, across); });
      });
      k_.loop(place.rows(), [&](Val down) {
        std::vector<Val> sums = tile_.across.output(
            load_line(arithmetic_.sum, sums_, [&](int64_t i) { return halfway(down, i); }));
        if (guard_) sums = or_direct(sums, is_direct, {source + down * m * all.stride, all.stride});
        Tile tile{{}, place.columns(), output, {lanes}};
        for (const Val sum : sums) tile.values.push_back({tile_.across.unscaled(sum)});

        finish_tile(k_, tile, result_, /*steps=*/sums_,
                    [&](Val pixel) { return place.output(start_, down, pixel); });
      });
    });
  }

  // A line of a tile's sums: these, or those that convolve_uneven() left.
  std::vector<Val> or_direct(std::vector<Val> sums, Val is_direct,
                             const WinogradProducts::Points& direct) {
    const std::vector<Var> line(sums.begin(), sums.end());
    k_.rarely(is_direct, [&] {
      for (int64_t i = 0; i < std::ssize(line); ++i) {
        line[i].set(k_.load(DType::F32, direct.start + i * direct.stride, {lanes_}));
      }
    });
    std::ranges::transform(line, sums.begin(), &Var::get);
    return sums;
  }

  Kernel& k_;
  Arithmetic arithmetic_;
  Encoding encoding_;  // of the input
  WinogradTile tile_;
  const Window& window_;
  Value result_;
  const Shape& shape_;
  int64_t span_;  // these two across a tile
  int64_t sums_;
  int lanes_;
  int64_t channels_;
  Dim outputs_;

  Dim tiles_;
  TileShape register_tile_;
  int64_t width_;  // of a panel
  int64_t panels_;
  WinogradProducts products_;
  int64_t block_rows_;
  Expression start_;
  PixelTable pixels_;
  Val halfway_;                     // a tile that is transformed along one axis
  std::optional<TileGuard> guard_;  // these three for floats only
  std::optional<DirectTile> direct_;
  Val uneven_;  // for each row of the block and its end, how many tiles before it are uneven
  Val first_;   // of the block's tiles
  Val count_;
};

}  // namespace

std::unique_ptr<BlockEmitter> winograd_emitter(Kernel& k, const ProductConfig& config) {
  return std::make_unique<WinogradEmitter>(k, config, config.conv.value().window);
}

}  // namespace kiln::cpu
