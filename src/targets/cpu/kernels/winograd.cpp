#include "targets/cpu/kernels/winograd.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/register_tile.h"
#include "targets/cpu/kernels/tile.h"
#include "targets/cpu/kernels/winograd_direct.h"
#include "targets/cpu/kernels/winograd_guard.h"
#include "targets/cpu/kernels/winograd_transform.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kBytes = 4;  // of a sum, and of one step of an operand

Arithmetic arithmetic_for(const View& weights) {
  return is_float(weights.dtype()) ? Arithmetic::plain(DType::F32) : kIntegerPairs;
}

// The patches of a result: along the batch, down and across.
Shape patch_grid(const Shape& result, int side) {
  return {result[0], ceil_div(result[2], side), ceil_div(result[3], side)};
}

// The image is cut into square patches. At each point of the transform, the convolution is a matrix
// product with a row for each patch. A work item is a block of patches times a panel of output
// channels; the panels of a block follow each other, and share its transformed input. In f32,
// a patch that its guard finds uneven is convolved directly instead.
class WinogradEmitter {
 public:
  WinogradEmitter(Kernel& kernel, const Winograd& winograd, const Window& window, const View& x,
                  const View& weights, Value result, const Fusion& fusion)
      : k_(kernel),
        arithmetic_(arithmetic_for(weights)),
        encoding_(kernel, result, fusion, 0),
        transform_(winograd.side, is_integer(weights.dtype())),
        window_(window),
        result_(result),
        shape_(fusion.shape),
        span_(transform_.points()),
        points_(span_ * span_),
        lanes_(kernel.machine().lanes()),
        channels_(weights.shape[1].constant()),
        steps_(ceil_div(channels_, arithmetic_.group()).constant()),
        outputs_(weights.shape[0]),
        grid_(patch_grid(shape_, winograd.side)),
        patches_(element_count(grid_)),
        tile_(choose_tile(kernel.machine(), arithmetic_.sum, patches_, outputs_,
                          kernel.variant().tile_rank())),
        width_(int64_t{tile_.vectors} * lanes_),
        panels_(ceil_div(outputs_, width_).constant()),
        matrix_bytes_(steps_ * width_ * kBytes),
        block_rows_(choose_block_tiles() * tile_.rows),
        input_row_bytes_(round_up(steps_, lanes_).constant() * kBytes),
        input_point_bytes_(odd_lines(block_rows_ * input_row_bytes_)),
        product_point_bytes_(odd_lines(block_rows_ * width_ * kBytes)),
        start_(kernel, fusion, {1}),
        pixels_(kernel, x, span_, first_integers(span_), encoding_.zero()),
        inputs_(kernel.reserve_scratch(points_ * input_point_bytes_)),
        products_(kernel.reserve_scratch(points_ * product_point_bytes_)),
        halfway_(kernel.stack(points_ * lanes_ * kBytes)) {
    Tensor packed = k_.context().weights.allocate(
        arithmetic_.right, {panels_, points_, steps_, width_, arithmetic_.group()});
    transform_.pack(weights, width_, packed);
    weights_ = k_.address(constant_view(std::move(packed)));
    if (winograd.channel_shares) {
      guard_.emplace(kernel, winograd.side, *winograd.channel_shares);
      direct_.emplace(kernel, transform_, channels_, width_);
      uneven_ = kernel.reserve_scratch((block_rows_ + 1) * kAddressBytes);
    }
  }

  void emit() {
    Launch& launch = k_.launch();
    launch.description += format(" [winograd {}, {}{}x{}]", transform_.outputs(),
                                 arithmetic_.group() > 1 ? "i16, " : "", tile_.rows, width_);
    launch.flops = element_count(shape_) * (channels_ * 2 * 9);
    launch.instructions = patches_ * (points_ * steps_ * panels_ * tile_.vectors);
    k_.for_each_block(ceil_div(patches_, block_rows_), panels_, [&](Val index, Val from, Val to) {
      const Val first = index * block_rows_;
      const Val count = no_more_than(block_rows_, k_.size(patches_) - first);
      k_.fill_scratch_for(index, [&] { transform_block(first, count); });
      k_.loop(from, to, 1, [&](Val panel) {
        k_.when(guard_ ? uneven_before(count) < count : 1, [&] {
          with_columns_of(k_, panel, outputs_, width_, [&](const std::vector<Lanes>& columns) {
            multiply(panel, count, static_cast<int>(columns.size()));
          });
        });
        if (guard_)
          k_.rarely(uneven_before(count) > 0, [&] { convolve_uneven(first, count, panel); });
        const Val first_output = panel * width_;
        const Val last_output = no_more_than(first_output + width_, k_.size(outputs_));
        k_.loop(count,
                [&](Val row) { transform_output(first + row, row, first_output, last_output); });
      });
    });
  }

 private:
  static Sizes first_integers(int64_t count) {
    const Axes axes = all_axes(static_cast<int>(count));
    return {axes.begin(), axes.end()};
  }

  // A stride that spreads the points over all sets of the cache.
  static int64_t odd_lines(int64_t bytes) {
    return ((bytes + kCacheLineBytes - 1) / kCacheLineBytes | 1) * kCacheLineBytes;
  }

  // Larger blocks read the weights less often, and smaller ones keep their input in cache.
  int64_t choose_block_tiles() const {
    const int64_t tile_bytes = points_ * tile_.rows * (steps_ + width_) * kBytes;
    const bool weights_stay = points_ * matrix_bytes_ * panels_ <= k_.machine().l2_bytes / 2;
    const int64_t most =
        weights_stay ? 1 : std::clamp<int64_t>(k_.machine().l2_bytes / 2 / tile_bytes, 3, 5);
    const int64_t tiles = std::max<int64_t>(typical(ceil_div(patches_, tile_.rows)), 1);
    const int64_t blocks = (tiles + most - 1) / most;
    return (tiles + blocks - 1) / blocks;
  }

  Val halfway(Val down, Val across) const {
    return halfway_ + down * (span_ * lanes_ * kBytes) + across * (lanes_ * kBytes);
  }

  // A whole vector for each point along one axis.
  std::vector<Val> load_span(DType dtype, const std::function<Val(int64_t)>& address) {
    const int width = k_.machine().vector_bytes / static_cast<int>(size_of(dtype));
    std::vector<Val> values(span_);
    for (int64_t i = 0; i < span_; ++i) values[i] = k_.load(dtype, address(i), {width});
    return values;
  }

  std::vector<Val> load_pixels(Val line, Val channel, const Lanes& lanes) {
    const DType dtype = encoding_.dtype();
    std::vector<Val> values(span_);
    for (int64_t i = 0; i < span_; ++i) {
      const Val address = pixels_.address(line, i) + channel * size_of(dtype);
      values[i] = encoding_.as_operand(k_.load(dtype, address, lanes), arithmetic_.left);
    }
    return values;
  }

  void store_all(const std::vector<Val>& values, const std::function<Val(int64_t)>& address) {
    for (int64_t i = 0; i < std::ssize(values); ++i)
      k_.store(address(i), values[i], {values[i].lanes()});
  }

  // Points the table at the input of the patch at `place` in the grid.
  void find_pixels(const std::vector<Val>& place) {
    const Val top = place[1] * transform_.outputs() - k_.size(window_.pad_before[0]);
    const Val left = place[2] * transform_.outputs() - k_.size(window_.pad_before[1]);
    k_.loop(span_, [&](Val line) { pixels_.set_line(line, {place[0], top + line, left}); });
  }

  // How many of that patch's outputs exist, along a spatial axis of the result.
  Val outputs_along(int axis, const std::vector<Val>& place) {
    const int side = transform_.outputs();
    if (floor_mod(shape_[axis], side) == 0) return side;
    return no_more_than(k_.size(shape_[axis]) - place[axis - 1] * side, side);
  }

  Val uneven_before(Val row) { return k_.load(DType::I64, uneven_ + row * kAddressBytes); }
  Val is_uneven(Val row) { return uneven_before(row) < uneven_before(row + 1); }

  void transform_block(Val first, Val count) {
    if (guard_) k_.store(uneven_, k_.typed(0, DType::I64));
    k_.loop(count, [&](Val row) {
      const std::vector<Val> place = k_.coordinates(first + row, grid_);
      find_pixels(place);
      if (guard_) guard_->start_patch();
      transform_input(row);
      if (!guard_) return;
      const Val is_even = guard_->is_even(outputs_along(2, place), outputs_along(3, place));
      k_.store(uneven_ + (row + 1) * kAddressBytes,
               uneven_before(row) + convert(~is_even, DType::I64));
    });
    if (guard_ && floor_mod(patches_, tile_.rows) != 0) clear_spare_rows(count);
  }

  // Those that fill the last tile are multiplied too, and old scratch could read as slow denormals.
  void clear_spare_rows(Val count) {
    const Val end = quotient(count + (tile_.rows - 1), tile_.rows) * tile_.rows;
    k_.loop(count * input_row_bytes_, end * input_row_bytes_, lanes_ * kBytes, [&](Val offset) {
      k_.loop(points_, [&](Val point) {
        k_.store(inputs_ + point * input_point_bytes_ + offset, k_.typed(0, DType::F32), {lanes_});
      });
    });
  }

  void transform_input(Val row) {
    k_.sweep(0, channels_, channels_, lanes_ * arithmetic_.group(), [&](Val channel, Lanes lanes) {
      const Val shares = guard_ ? guard_->shares_from(channel, lanes) : Val();
      k_.loop(span_, [&](Val line) {
        const std::vector<Val> pixels = load_pixels(line, channel, lanes);
        store_all(transform_.input(pixels), [&](int64_t i) { return halfway(line, i); });
        if (guard_) guard_->add_line(line, pixels, shares);
      });
      const Val destination =
          inputs_ + row * input_row_bytes_ + channel * size_of(arithmetic_.left);
      k_.loop(span_, [&](Val across) {
        const Val column = destination + across * input_point_bytes_;
        store_all(transform_.input(
                      load_span(arithmetic_.left, [&](int64_t i) { return halfway(i, across); })),
                  [&](int64_t i) { return column + i * span_ * input_point_bytes_; });
      });
    });
  }

  void multiply(Val panel, Val count, int vectors) {
    const int64_t panel_stride = width_ * kBytes;
    k_.loop(points_, [&](Val point) {
      const Val matrix = weights_ + (panel * points_ + point) * matrix_bytes_;
      k_.loop(0, count, tile_.rows, [&](Val first) {
        RegisterTile sums(k_, arithmetic_, {tile_.rows, vectors});
        // The tiles share the fetching of a matrix that is a little way ahead.
        const int64_t tiles = block_rows_ / tile_.rows;

        sums.prefetch_ahead(matrix + std::max<int64_t>(matrix_bytes_, 32768) +
                                first * (matrix_bytes_ / block_rows_),
                            (RegisterTile::kUnroll * panel_stride + tiles - 1) / tiles);
        const Val corner = inputs_ + point * input_point_bytes_ + first * input_row_bytes_;
        std::vector<Val> rows(tile_.rows);
        for (int r = 0; r < tile_.rows; ++r) rows[r] = corner + r * input_row_bytes_;
        sums.accumulate(rows, matrix, panel_stride, steps_);
        sums.store(products_ + point * product_point_bytes_ + first * panel_stride, panel_stride);
      });
    });
  }

  // The sums of an uneven patch take the places of its first products.
  void convolve_uneven(Val first, Val count, Val panel) {
    direct_->recover_filters(weights_ + panel * points_ * matrix_bytes_);
    k_.loop(count, [&](Val row) {
      k_.when(is_uneven(row), [&] {
        find_pixels(k_.coordinates(first + row, grid_));
        direct_->convolve(pixels_, products_ + row * width_ * kBytes, product_point_bytes_);
      });
    });
  }

  void transform_output(Val patch, Val row, Val first_output, Val last_output) {
    const int side = transform_.outputs();
    const std::vector<Val> place = k_.coordinates(patch, grid_);
    const Expression corner =
        start_.at({0}, place[0]).at({2}, place[1] * side).at({3}, place[2] * side);
    const Val is_direct = guard_ ? is_uneven(row) : Val();
    k_.sweep(first_output, last_output, outputs_, [&](Val output, Lanes lanes) {
      const Val source = products_ + (row * width_ + output - first_output) * kBytes;
      k_.loop(span_, [&](Val across) {
        const Val column = source + across * product_point_bytes_;
        const auto product = [&](int64_t i) { return column + i * span_ * product_point_bytes_; };
        store_all(transform_.output(load_span(arithmetic_.sum, product)),
                  [&](int64_t i) { return halfway(i, across); });
      });
      k_.loop(outputs_along(2, place), [&](Val down) {
        std::vector<Val> sums = transform_.output(
            load_span(arithmetic_.sum, [&](int64_t i) { return halfway(down, i); }));
        if (guard_) sums = or_direct(sums, is_direct, source + down * side * product_point_bytes_);
        Tile tile{{}, outputs_along(3, place), output, {lanes}};
        for (const Val sum : sums) tile.values.push_back({transform_.unscaled(sum)});
        const Expression line = corner.at({2}, down);
        finish_tile(k_, tile, result_, /*steps=*/span_,
                    [&](Val pixel) { return line.at({3}, pixel); });
      });
    });
  }

  // A line of a patch's sums: these, or those that convolve_uneven() left at `address`.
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
  int64_t span_;  // of a patch's input
  int64_t points_;
  int lanes_;
  int64_t channels_;
  int64_t steps_;  // that a tile takes through them
  Dim outputs_;
  Shape grid_;
  Dim patches_;
  TileShape tile_;
  int64_t width_;  // of a panel
  int64_t panels_;
  int64_t matrix_bytes_;  // of one panel at one point
  int64_t block_rows_;
  int64_t input_row_bytes_;
  int64_t input_point_bytes_;
  int64_t product_point_bytes_;
  Expression start_;
  PixelTable pixels_;
  Val inputs_;    // [point, patch, channel]
  Val products_;  // [point, patch, output of the panel]
  Val halfway_;   // a patch that is transformed along one axis
  Val weights_;
  std::optional<PatchGuard> guard_;  // these three in f32 only
  std::optional<DirectPatch> direct_;
  Val uneven_;  // for each row of the block and its end, how many patches before it are uneven
};

// In cycles of one core: the multiply-adds, the transforms, and the reading of the weights, which
// come from memory on each run. Side 1 stands for direct convolution.
double estimate(const Machine& machine, const Arithmetic& arithmetic, int side,
                const Shape& weights, const Shape& result) {
  constexpr double kBytesInACycle = 4;
  constexpr double kCyclesToTransformAPoint = 3;

  const double points = (side + 2) * (side + 2);
  const double steps = static_cast<double>(weights[1].constant()) / arithmetic.group();
  const auto outputs = static_cast<double>(weights[0].constant());
  Shape grid = patch_grid(result, side);
  if (!grid[0].is_constant()) grid[0] = 1;  // a batch that may vary is most often one image
  const Dim patches = element_count(grid);
  const TileShape tile = choose_tile(machine, arithmetic.sum, patches, weights[0]);
  // NEON has no instruction for a pair of i16, and takes four.
  const double effort = arithmetic.left == DType::I16 && machine.has("neon") ? 4 : 1;
  const double products = effort * points * steps * cycles_for(machine, tile, patches, weights[0]);
  const double transforms = side == 1 ? 0
                                      : kCyclesToTransformAPoint * points * (steps + outputs) /
                                            machine.lanes() * static_cast<double>(typical(patches));
  const double reading = points * steps * outputs *
                         static_cast<double>(arithmetic.right_group_bytes()) / kBytesInACycle;
  // Prefetching hides most of the shorter of the two.
  return std::max(products, reading) + 0.3 * std::min(products, reading) + transforms;
}

}  // namespace

std::optional<Winograd> choose_winograd(const Kernel& k, const Conv& conv, const View& weights,
                                        Value result, const Fusion& fusion) {
  const Window& window = conv.window;
  const Arithmetic direct = choose_arithmetic(k.machine(), result, fusion);
  const bool is_exact =
      is_integer(direct.right) && direct.group() > 1 && result.node()->inputs().size() == 3;
  if (window.size != Sizes{3, 3} || window.stride != Sizes{1, 1} ||
      window.dilation != Sizes{1, 1} || conv.groups != 1 ||
      (!is_exact && (weights.dtype() != DType::F32 || conv.is_direct)) || !weights.is_constant() ||
      weights.shape[1].constant() < 8) {
    return std::nullopt;
  }
  std::array<int, Variant::kAlgorithms> sides{1, 2, 4};
  std::ranges::sort(sides, {}, [&](int side) {
    return estimate(k.machine(), side == 1 ? direct : arithmetic_for(weights), side, weights.shape,
                    fusion.shape);
  });
  for (size_t rank = k.variant().algorithm_rank(); rank < sides.size() && sides[rank] > 1; ++rank) {
    const int side = sides[rank];
    if (!is_exact) {
      std::optional<Tensor> shares = channel_shares(weights);
      return shares ? std::optional(Winograd{side, std::move(shares)}) : std::nullopt;
    }
    if (WinogradTransform(side, /*is_integer=*/true).is_exact_for(weights)) return Winograd{side};
  }
  return std::nullopt;
}

void emit_winograd(Kernel& k, const Winograd& winograd, const Window& window, const View& x,
                   const View& weights, Value result, const Fusion& fusion) {
  WinogradEmitter(k, winograd, window, x, weights, result, fusion).emit();
}

}  // namespace kiln::cpu
