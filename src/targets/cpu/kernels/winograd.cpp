#include "targets/cpu/kernels/winograd.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "ir/deferred.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/register_tile.h"
#include "targets/cpu/kernels/scaled/rows.h"
#include "targets/cpu/kernels/tile.h"
#include "targets/cpu/kernels/winograd_direct.h"
#include "targets/cpu/kernels/winograd_guard.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kBytes = 4;  // of a sum, and of one step of an operand

// Of one panel at one point.
int64_t lines_of(const ProductConfig& config, int64_t channels) {
  return config.arithmetic.is_scaled() ? winograd_blocks(config, channels).lines()
                                       : ceil_div(channels, config.arithmetic.group()).constant();
}

// The image is cut into square tiles. At each point of the transform, the convolution is a matrix
// product with a row for each tile. The panels of a block of tiles share its transformed input.
// With floats, a tile that its guard finds uneven is convolved directly instead.
class WinogradEmitter final : public BlockEmitter {
 public:
  WinogradEmitter(Kernel& kernel, const ProductConfig& config, const Window& window)
      : k_(kernel),
        arithmetic_(config.arithmetic),
        encoding_(kernel, 0),
        transform_(transform_of(config)),
        window_(window),
        result_(kernel.fusion().anchor->output()),
        shape_(kernel.fusion().shape),
        span_(transform_.span()),
        points_(span_ * span_),
        sums_(transform_.sums()),
        lanes_(kernel.machine().lanes()),
        channels_(kernel.fusion().anchor_input(1).shape[1].constant()),
        steps_(ceil_div(channels_, arithmetic_.group()).constant()),
        outputs_(kernel.fusion().anchor_input(1).shape[0]),
        grid_(tile_grid(shape_, config.m)),
        tiles_(element_count(grid_)),
        register_tile_(config.tile),
        width_(config.width),
        panels_(ceil_div(outputs_, width_).constant()),
        matrix_bytes_(lines_of(config, channels_) * width_ * kBytes),
        panel_bytes_(matrix_bytes_ * transform_.filters() * transform_.filters()),
        block_rows_(config.block_tiles.constant() * register_tile_.rows),
        scaler_(arithmetic_.is_scaled()
                    ? std::optional(
                          RowScaler(kernel, winograd_blocks(config, channels_), channels_, points_))
                    : std::nullopt),
        input_row_bytes_(scaler_ ? scaler_->row_bytes()
                                 : round_up(steps_, lanes_).constant() * kBytes),
        input_point_bytes_(odd_lines(block_rows_ * input_row_bytes_)),
        product_point_bytes_(odd_lines(block_rows_ * width_ * kBytes)),
        start_(kernel, {1}),
        pixels_(kernel, operand(ProductConfig::kLeft), span_, first_integers(span_),
                encoding_.zero()),
        inputs_(kernel.reserve_scratch(points_ * input_point_bytes_)),
        products_(kernel.reserve_scratch(sums_ * sums_ * product_point_bytes_)),
        halfway_(kernel.stack(points_ * lanes_ * kBytes)),
        weights_(kernel.address(operand(ProductConfig::kPacked))) {
    if (is_integer(arithmetic_.sum)) return;
    if (scaler_)
      scales_ = kernel.reserve_scratch(block_rows_ * tile_scales_bytes() + lanes_ * kBytes);
    guard_.emplace(kernel, config.m, transform_.stride(), operand(ProductConfig::kPerChannel));
    direct_.emplace(kernel, transform_, channels_, width_);
    uneven_ = kernel.reserve_scratch((block_rows_ + 1) * kAddressBytes);
  }

  Work work() const override {
    return {{ceil_div(tiles_, block_rows_)},
            tiles_ * (points_ * steps_ * panels_ * register_tile_.vectors),
            element_count(shape_) * (channels_ * 2 * 9)};
  }

  Dim panels() const override { return panels_; }

  void begin(const Region& block) override {
    first_ = block[0] * block_rows_;
    count_ = no_more_than(block_rows_, k_.size(tiles_) - first_);
  }

  void stage() override { transform_block(first_, count_); }

  void emit(Val panel) override {
    k_.when(guard_ ? uneven_before(count_) < count_ : 1, [&] {
      with_columns_of(k_, panel, outputs_, width_, [&](const std::vector<Lanes>& columns) {
        multiply(panel, count_, static_cast<int>(columns.size()));
      });
    });
    if (guard_)
      k_.rarely(uneven_before(count_) > 0, [&] { convolve_uneven(first_, count_, panel); });
    const Val first_output = panel * width_;
    const Val last_output = no_more_than(first_output + width_, k_.size(outputs_));
    k_.loop(count_,
            [&](Val row) { transform_output(first_ + row, row, first_output, last_output); });
  }

 private:
  const View& operand(ProductConfig::Operand index) const { return k_.operands().views[index]; }

  Val address_of(ProductConfig::Operand index) const { return k_.address(operand(index)); }

  static Sizes first_integers(int64_t count) {
    const Axes axes = all_axes(static_cast<int>(count));
    return {axes.begin(), axes.end()};
  }

  // A stride that spreads the points over all sets of the cache.
  static int64_t odd_lines(int64_t bytes) {
    return ((bytes + kCacheLineBytes - 1) / kCacheLineBytes | 1) * kCacheLineBytes;
  }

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

  DType transformed_type() const { return scaler_ ? kFloat : arithmetic_.left; }
  int64_t tile_scales_bytes() const { return points_ * scaler_->scales_bytes(); }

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

  // Points the table at the input of the tile at `place` in the grid.
  void find_pixels(const std::vector<Val>& place) {
    const int advance = transform_.outputs() * transform_.stride();
    const Val top = place[1] * advance - k_.size(window_.pad_before[0]);
    const Val left = place[2] * advance - k_.size(window_.pad_before[1]);
    k_.loop(span_, [&](Val line) { pixels_.set_line(line, {place[0], top + line, left}); });
  }

  // How many of that tile's outputs exist, along a spatial axis of the result.
  Val outputs_along(int axis, const std::vector<Val>& place) {
    const int m = transform_.outputs();
    if (floor_mod(shape_[axis], m) == 0) return m;
    return no_more_than(k_.size(shape_[axis]) - place[axis - 1] * m, m);
  }

  Val uneven_before(Val row) { return k_.load(DType::I64, uneven_ + row * kAddressBytes); }
  Val is_uneven(Val row) { return uneven_before(row) < uneven_before(row + 1); }

  void transform_block(Val first, Val count) {
    if (guard_) k_.store(uneven_, k_.typed(0, DType::I64));
    k_.loop(count, [&](Val row) {
      const std::vector<Val> place = k_.coordinates(first + row, grid_);
      find_pixels(place);
      if (guard_) guard_->start_tile();
      scaler_ ? transform_and_scale(row)
              : transform_input(inputs_ + row * input_row_bytes_, input_point_bytes_);
      if (!guard_) return;
      const Val is_even = guard_->is_even(outputs_along(2, place), outputs_along(3, place));
      k_.store(uneven_ + (row + 1) * kAddressBytes,
               uneven_before(row) + convert(~is_even, DType::I64));
    });
    if (guard_ && floor_mod(tiles_, register_tile_.rows) != 0) clear_spare_rows(count);
  }

  // Those that fill the last register tile are multiplied too, and old scratch could read as slow
  // denormals.
  void clear_spare_rows(Val count) {
    const Val end =
        quotient(count + (register_tile_.rows - 1), register_tile_.rows) * register_tile_.rows;
    const auto clear = [&](Val start, int64_t row_bytes) {
      k_.loop(start + count * row_bytes, start + end * row_bytes, lanes_ * kBytes,
              [&](Val address) { k_.store(address, k_.typed(0, kFloat), {lanes_}); });
    };
    if (scaler_) return clear(scales_, tile_scales_bytes());
    k_.loop(points_,
            [&](Val point) { clear(inputs_ + point * input_point_bytes_, input_row_bytes_); });
  }

  void transform_input(Val destination, int64_t point_bytes) {
    const DType dtype = transformed_type();
    const int width = k_.machine().vector_bytes / static_cast<int>(size_of(dtype));
    k_.sweep(0, channels_, channels_, width, [&](Val channel, Lanes lanes) {
      const Val shares = guard_ ? guard_->shares_from(channel, lanes) : Val();
      const Val factors =
          scaler_ ? k_.load(kFloat, address_of(ProductConfig::kEqualizer) + channel * kBytes, lanes)
                  : 1;
      k_.loop(span_, [&](Val line) {
        std::vector<Val> pixels = load_pixels(line, channel, lanes);
        if (guard_) guard_->add_line(line, pixels, shares);
        for (Val& pixel : pixels) pixel = pixel * factors;
        store_all(transform_.input(pixels), [&](int64_t i) { return halfway(line, i); });
      });
      k_.loop(span_, [&](Val across) {
        const Val column = destination + channel * size_of(dtype) + across * point_bytes;
        store_all(transform_.input(
                      load_line(dtype, span_, [&](int64_t i) { return halfway(i, across); })),
                  [&](int64_t i) { return column + i * span_ * point_bytes; });
      });
    });
  }

  void transform_and_scale(Val row) {
    transform_input(scaler_->input(0), scaler_->input_bytes());
    scaler_->round(points_, inputs_ + row * input_row_bytes_, input_point_bytes_,
                   scales_ + row * tile_scales_bytes());
  }

  void multiply(Val panel, Val count, int vectors) {
    const Val filters = weights_ + panel * panel_bytes_;
    const Var done(k_.typed(0, DType::I64));  // products
    k_.loop(sums_ * sums_, [&](Val sum) {
      const std::vector<Val> place = k_.coordinates(sum, {sums_, sums_});
      const Val products = transform_.products_in(place[0]) * transform_.products_in(place[1]);
      k_.loop(0, count, register_tile_.rows, [&](Val first) {
        RegisterTile tile(k_, arithmetic_, {register_tile_.rows, vectors});
        prefetch_filters(tile, filters, done.get() * block_rows_ + first * products);
        const TileValues sums = add_products(tile, first, filters, products, [&](Val number) {
          return product_of(sum, place, number);
        });
        store_tile(k_, sums, products_ + sum * product_point_bytes_ + first * (width_ * kBytes),
                   width_ * kBytes);
      });
      done.set(done.get() + products);
    });
  }

  // Along both axes.
  WinogradTransform::Product product_of(Val sum, const std::vector<Val>& place, Val number) const {
    if (transform_.stride() == 1) return {sum, sum};
    const Val shift = transform_.products_in(place[1]) - 1;
    const auto down = transform_.product(place[0], number >> shift);
    const auto across = transform_.product(place[1], number & shift);
    return {down.input * span_ + across.input, down.filter * transform_.filters() + across.filter};
  }

  // The register tiles share the fetching of filters that are a little way ahead.
  void prefetch_filters(RegisterTile& tile, Val filters, Val rows_done) const {
    const int64_t ahead = matrix_bytes_ * (transform_.stride() == 1 ? 1 : transform_.filters() + 2);
    const int64_t row_share = panel_bytes_ / points_ / block_rows_;
    tile.prefetch_ahead(
        filters + std::max<int64_t>(ahead, 32768) + rows_done * row_share,
        ceil_div(row_share * register_tile_.rows * RegisterTile::kUnroll, steps_).constant());
  }

  TileValues add_products(RegisterTile& tile, Val first_row, Val filters, Val count,
                          const std::function<WinogradTransform::Product(Val)>& product) {
    const auto operands = [&](Val number) {
      const auto [point, filter] = product(number);
      ScaledRows rows{inputs_ + point * input_point_bytes_, input_row_bytes_, 0, 0};
      if (scaler_) {
        rows.scales = scales_ + point * scaler_->scales_bytes();
        rows.scales_stride = tile_scales_bytes();
      }
      return ScaledOperands{rows.from(first_row), filters + filter * matrix_bytes_};
    };
    if (scaler_)
      return scaled_products(k_, tile, scaler_->blocks(), width_ * kBytes, count, operands);
    k_.loop(count, [&](Val number) {
      const auto [rows, matrix] = operands(number);
      tile.accumulate(rows.addresses(register_tile_.rows), matrix, width_ * kBytes, steps_);
    });
    return tile.values();
  }

  // The sums of an uneven tile take the places of its first products.
  void convolve_uneven(Val first, Val count, Val panel) {
    const Val filters =
        scaler_ ? address_of(ProductConfig::kFilters) + panel * (9 * channels_ * width_ * kBytes)
                : direct_->recover_filters(weights_ + panel * panel_bytes_);
    k_.loop(count, [&](Val row) {
      k_.when(is_uneven(row), [&] {
        find_pixels(k_.coordinates(first + row, grid_));
        direct_->convolve(pixels_, filters, products_ + row * width_ * kBytes,
                          product_point_bytes_);
      });
    });
  }

  void transform_output(Val winograd_tile, Val row, Val first_output, Val last_output) {
    const int m = transform_.outputs();
    const std::vector<Val> place = k_.coordinates(winograd_tile, grid_);
    const Expression corner = start_.at({0}, place[0]).at({2}, place[1] * m).at({3}, place[2] * m);
    const Val is_direct = guard_ ? is_uneven(row) : Val();
    k_.sweep(first_output, last_output, outputs_, [&](Val output, Lanes lanes) {
      const Val source = products_ + (row * width_ + output - first_output) * kBytes;
      k_.loop(sums_, [&](Val across) {
        const Val column = source + across * product_point_bytes_;
        const auto product = [&](int64_t i) { return column + i * sums_ * product_point_bytes_; };
        store_all(transform_.output(load_line(arithmetic_.sum, sums_, product)),
                  [&](int64_t i) { return halfway(i, across); });
      });
      k_.loop(outputs_along(2, place), [&](Val down) {
        std::vector<Val> sums = transform_.output(
            load_line(arithmetic_.sum, sums_, [&](int64_t i) { return halfway(down, i); }));
        if (guard_) sums = or_direct(sums, is_direct, source + down * m * product_point_bytes_);
        Tile tile{{}, outputs_along(3, place), output, {lanes}};
        for (const Val sum : sums) tile.values.push_back({transform_.unscaled(sum)});
        const Expression line = corner.at({2}, down);
        finish_tile(k_, tile, result_, /*steps=*/sums_,
                    [&](Val pixel) { return line.at({3}, pixel); });
      });
    });
  }

  // A line of a tile's sums: these, or those that convolve_uneven() left at `address`.
  std::vector<Val> or_direct(std::vector<Val> sums, Val is_direct, Val address) {
    const std::vector<Var> line(sums.begin(), sums.end());
    k_.rarely(is_direct, [&] {
      for (int64_t i = 0; i < std::ssize(line); ++i) {
        line[i].set(k_.load(DType::F32, address + i * product_point_bytes_, {lanes_}));
      }
    });
    std::ranges::transform(line, sums.begin(), &Var::get);
    return sums;
  }

  Kernel& k_;
  Arithmetic arithmetic_;
  Encoding encoding_;  // of the input
  WinogradTransform transform_;
  const Window& window_;
  Value result_;
  const Shape& shape_;
  int64_t span_;  // of a tile's input
  int64_t points_;
  int64_t sums_;  // along one axis
  int lanes_;
  int64_t channels_;
  int64_t steps_;  // that a register tile takes through them
  Dim outputs_;
  Shape grid_;
  Dim tiles_;
  TileShape register_tile_;
  int64_t width_;  // of a panel
  int64_t panels_;
  int64_t matrix_bytes_;  // of one panel at one point
  int64_t panel_bytes_;
  int64_t block_rows_;
  std::optional<RowScaler> scaler_;
  int64_t input_row_bytes_;
  int64_t input_point_bytes_;
  int64_t product_point_bytes_;
  Expression start_;
  PixelTable pixels_;
  Val inputs_;    // [point, tile, channel]
  Val products_;  // [sum, tile, output of the panel]
  Val scales_;    // of scaled inputs: [tile, point, block]
  Val halfway_;   // a tile that is transformed along one axis
  Val weights_;
  std::optional<TileGuard> guard_;  // these three for floats only
  std::optional<DirectTile> direct_;
  Val uneven_;  // for each row of the block and its end, how many tiles before it are uneven
  Val first_;   // of the block's tiles
  Val count_;
};

}  // namespace

Shape tile_grid(const Shape& result, int m) {
  return {result[0], ceil_div(result[2], m), ceil_div(result[3], m)};
}

WinogradTransform transform_of(const ProductConfig& config) {
  return {config.m, static_cast<int>(config.conv.value().window.stride[0]),
          is_integer(config.arithmetic.sum)};
}

DepthBlocks winograd_blocks(const ProductConfig& config, int64_t channels) {
  return {channels, kMaxBlockDepth / config.m};
}

bool suits_winograd(int m, const View& weights) {
  if (is_float(weights.dtype())) return channel_shares(weights).has_value();
  return is_remembered_true(format("exact in Winograd {}: {}", m, spell_layout(weights)),
                            weights.buffer->contents, [&] {
                              return WinogradTransform(m, /*stride=*/1, /*is_integer=*/true)
                                  .is_exact_for(read_all(weights));
                            });
}

std::vector<View> pack_winograd(const ProductConfig& config, const Gemm& gemm) {
  const WinogradTransform transform = transform_of(config);
  const View& weights = gemm.weights();
  const int64_t outputs = weights.shape[0].constant();
  const int64_t width = config.width;
  const auto write = [=](const Part& panels, Tensor& out) {
    const int64_t first = panels.start * width;
    transform.pack(read_slice(weights, 0, first, std::min(panels.count * width, outputs - first)),
                   width, out);
  };
  Recipe recipe{
      format("Winograd panels at stride {} of {}", transform.stride(), spell_layout(weights)),
      {weights.buffer->contents},
      write,
      Recipe::Parts::Leading};
  const int64_t channels = weights.shape[1].constant();
  Sizes sizes{ceil_div(outputs, width).constant(),
              int64_t{transform.filters()} * transform.filters(), channels, width};
  if (!is_float(weights.dtype())) {
    sizes[2] = lines_of(config, channels);
    sizes.push_back(2);
    return {constant_view(deferred(DType::I16, sizes, std::move(recipe)))};
  }
  const Tensor shares = channel_shares(weights).value();
  if (!config.arithmetic.is_scaled())
    return {constant_view(deferred(kFloat, sizes, std::move(recipe))), constant_view(shares)};
  // Rounding has taken too much from the filters to recover them.
  const Tensor factors = equalizer(shares);
  return {scaled_panels(std::move(recipe), sizes, factors, winograd_blocks(config, channels)),
          constant_view(shares), constant_view(factors),
          pack_panels(gemm.right, width, Arithmetic::plain(kFloat))};
}

std::unique_ptr<BlockEmitter> winograd_emitter(Kernel& k, const ProductConfig& config) {
  return std::make_unique<WinogradEmitter>(k, config, config.conv.value().window);
}

}  // namespace kiln::cpu
