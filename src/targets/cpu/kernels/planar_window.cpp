#include "targets/cpu/kernels/planar_window.h"

#include "compose/shapes.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kMaxUnrolled = 9;

// A region is a chunk of one output row, in all filters of one group. It stages each line under the
// window with its padding, so that sliding along them is the same at the borders as inside. A pool
// is separable: it reduces those lines to one as it stages them.
class PlanarWindowEmitter final : public Emitter {
 public:
  PlanarWindowEmitter(Kernel& kernel, const PlanarWindowConfig& config,
                      const std::vector<View>& operands)
      : k_(kernel),
        config_(config),
        window_(config.window),
        x_(operands[PlanarWindowConfig::kImage]),
        weights_(operands.size() > PlanarWindowConfig::kWeights
                     ? &operands[PlanarWindowConfig::kWeights]
                     : nullptr),
        shape_(kernel.fusion().shape),
        last_(x_.rank() - 1),
        bytes_(size_of(x_.dtype())),
        lanes_(kernel.machine().lanes()),
        tile_pixels_(config.tile_vectors * lanes_),
        staged_lines_(weights_ != nullptr ? config.channels * config.lines() : 1),
        // Whole vectors are stored and loaded past the end of a line.
        line_bytes_(
            round_up((config.span(config.chunk) + lanes_) * bytes_, kCacheLineBytes).constant()),
        start_(kernel, {last_}),
        padding_(constant_element(kernel, identity_of(config.reduction, x_.dtype()))),
        outside_(kernel.filled_scratch(padding_, config.span(config.chunk))),
        staged_(kernel.reserve_scratch(staged_lines_ * line_bytes_)),
        totals_(kernel.reserve_scratch(config.tile_filters * config.chunk * bytes_)) {}

  Work work() const override {
    Shape grid = shape_;
    grid[1] = floor_div(grid[1], config_.filters);
    grid.back() = ceil_div(grid.back(), config_.chunk);
    const Dim steps = element_count(shape_) * config_.channels * element_count(window_.size);
    return {grid, floor_div(2 * steps, lanes_), steps * (weights_ != nullptr ? 2 : 1)};
  }

  void emit(const Region& region) override {
    const Val first = region.back() * config_.chunk;
    const Val count = no_more_than(k_.size(shape_.back()) - first, config_.chunk);
    const Columns columns = columns_under(first, count);
    weights_ != nullptr ? stage_lines(region, columns) : stage_reduced_line(region, columns);
    Expression row = start_.at({0}, region[0]);
    for (int axis = 2; axis < last_; ++axis) row = row.at({axis}, region[axis]);
    const Val end = (region[1] + 1) * config_.filters;
    k_.loop(0, config_.filters, config_.tile_filters, [&](Val i) {
      const Val filter = region[1] * config_.filters + i;
      k_.loop(0, count, tile_pixels_, [&](Val pixel) { slide(filter, end - 1, pixel); });
      k_.loop(no_more_than(config_.filters - i, config_.tile_filters),
              [&](Val j) { finish(row.at({1}, filter + j), j, first, count); });
    });
  }

 private:
  // A staged line has `count` of the image's, from `start`. Those in [begin, end) lie inside it.
  struct Columns {
    Val start;
    Val count;
    Val begin;
    Val end;
  };

  using Reader = std::function<Val(Val offset, const Lanes& lanes)>;

  Columns columns_under(Val first, Val pixels) const {
    const Val start = first * window_.stride.back() - k_.size(window_.pad_before.back());
    const Val tiles = quotient(pixels + (tile_pixels_ - 1), tile_pixels_);
    const Val count = tiles * (tile_pixels_ * window_.stride.back()) + config_.span(0);
    const auto place = [&](Val column) {
      return no_more_than(no_less_than(column - start, 0), count);
    };
    return {start, count, place(0), place(k_.size(x_.shape.back()))};
  }

  // The address of column `start` of one of the window's lines.
  Val source(const Region& region, Val channel, Val line, Val start) const {
    const std::vector<Val> tap =
        k_.coordinates(line, Shape(window_.size.begin(), window_.size.end() - 1));
    Val address =
        k_.address(x_) + region[0] * k_.stride(x_, 0) + channel * k_.stride(x_, 1) + start * bytes_;
    Val is_inside = 1;
    for (int i = 0; i < window_.rank() - 1; ++i) {
      const Val along = region[i + 2] * window_.stride[i] + tap[i] * window_.dilation[i] -
                        k_.size(window_.pad_before[i]);
      address = address + along * k_.stride(x_, i + 2);
      is_inside = is_inside & in_range(along, k_.size(x_.shape[i + 2]));
    }
    return select(is_inside, address, outside_);
  }

  void stage(Val to, const Columns& columns, const Reader& read) {
    const auto pad = [&](Val i) { k_.store(to + i * bytes_, padding_, {lanes_}); };
    const auto copy = [&](Val i, int width) {
      k_.store(to + i * bytes_, read(i * bytes_, {width}), {width});
    };
    k_.loop(0, columns.begin, lanes_, pad);
    k_.loop(columns.end, columns.count, lanes_, pad);
    const Val last = columns.end - lanes_;
    k_.when(
        columns.begin <= last,
        [&] {
          k_.loop(columns.begin, last, lanes_, [&](Val i) { copy(i, lanes_); });
          copy(last, lanes_);
        },
        [&] { k_.loop(columns.begin, columns.end, 1, [&](Val i) { copy(i, 1); }); });
  }

  void stage_lines(const Region& region, const Columns& columns) {
    k_.loop(config_.channels, [&](Val channel) {
      k_.loop(config_.lines(), [&](Val line) {
        const Val from =
            source(region, region[1] * config_.channels + channel, line, columns.start);
        stage(staged_ + (channel * config_.lines() + line) * line_bytes_, columns,
              [&](Val offset, const Lanes& lanes) {
                return k_.load(x_.dtype(), from + offset, lanes);
              });
      });
    });
  }

  void stage_reduced_line(const Region& region, const Columns& columns) {
    const Val sources = k_.reserve_scratch(config_.lines() * kAddressBytes);
    k_.loop(config_.lines(), [&](Val line) {
      k_.store(sources + line * kAddressBytes, source(region, region[1], line, columns.start));
    });
    stage(staged_, columns, [&](Val offset, const Lanes& lanes) {
      const auto read = [&](Val line) {
        return k_.load(x_.dtype(), k_.load(DType::I64, sources + line * kAddressBytes) + offset,
                       lanes);
      };
      const Var total(read(0));
      unrolled(config_.lines() - 1,
               [&](Val i) { total.set(combine(config_.reduction, total.get(), read(i + 1))); });
      return total.get();
    });
  }

  void unrolled(int64_t count, const std::function<void(Val)>& body) {
    k_.repeat(count, body, kMaxUnrolled);
  }

  // One tap of a vector of neighbouring windows.
  Val load_taps(Val address) const {
    const int64_t stride = window_.stride.back();
    if (stride > PlanarWindowConfig::kMaxShuffledStride)
      return k_.load_strided(x_.dtype(), address, stride * bytes_, {lanes_});
    std::vector<Val> parts(stride);
    for (int64_t i = 0; i < stride; ++i)
      parts[i] = k_.load(x_.dtype(), address + i * lanes_ * bytes_, {lanes_});
    std::vector<int> order(lanes_);
    for (int i = 0; i < lanes_; ++i) order[i] = i * static_cast<int>(stride);
    return shuffled(joined(parts), order);
  }

  // Of the filters in a tile, for one tap. Past the group's end, its last filter is repeated.
  std::vector<Val> load_weights(Val filter, Val last_filter, Val line, Val tap) const {
    if (weights_ == nullptr) return {};
    const Val start = k_.address(*weights_) + tap * k_.stride(*weights_, last_) +
                      k_.offset(*weights_, weights_->shape, axis_range(1, last_), line);
    const bool is_even = config_.filters % config_.tile_filters == 0;
    std::vector<Val> values(config_.tile_filters);
    for (int64_t i = 0; i < config_.tile_filters; ++i) {
      const Val index = is_even ? filter + i : no_more_than(filter + i, last_filter);
      values[i] = k_.load(x_.dtype(), start + index * k_.stride(*weights_, 0));
    }
    return values;
  }

  Val total_at(Val filter, Val pixel) const {
    return totals_ + (filter * config_.chunk + pixel) * bytes_;
  }

  // Computes one tile of the totals.
  void slide(Val filter, Val last_filter, Val pixel) {
    const int64_t vectors = config_.tile_vectors;
    const int64_t step = window_.stride.back() * bytes_;
    std::vector<Var> totals;  // filter after filter
    totals.reserve(config_.tile_filters * vectors);
    for (int64_t i = 0; i < config_.tile_filters * vectors; ++i)
      totals.emplace_back(splat(padding_, lanes_));
    k_.loop(staged_lines_, [&](Val line) {
      const Val start = staged_ + line * line_bytes_ + pixel * step;
      unrolled(window_.size.back(), [&](Val tap) {
        const std::vector<Val> weights = load_weights(filter, last_filter, line, tap);
        const Val column = start + tap * (window_.dilation.back() * bytes_);
        for (int64_t v = 0; v < vectors; ++v) {
          const Val x = load_taps(column + v * lanes_ * step);
          for (int64_t i = 0; i < config_.tile_filters; ++i) {
            const Var& total = totals[i * vectors + v];
            total.set(weights.empty() ? combine(config_.reduction, total.get(), x)
                                      : multiply_add(x, weights[i], total.get()));
          }
        }
        k_.keep_order();
      });
    });
    for (int64_t i = 0; i < std::ssize(totals); ++i)
      k_.store(total_at(i / vectors, pixel + i % vectors * lanes_), totals[i].get(), {lanes_});
  }

  // Runs the epilogue on the totals of one of a tile's filters.
  void finish(Expression row, Val filter, Val first, Val count) {
    row.hoist(k_.fusion().body.outputs(), {last_});
    k_.sweep(first, first + count, shape_.back(), [&](Val pixel, const Lanes& lanes) {
      Expression here = row.across(pixel, lanes);
      here.define(k_.fusion().anchor->output(),
                  k_.load(x_.dtype(), total_at(filter, pixel - first), {lanes_}));
      here.store_all();
    });
  }

  Kernel& k_;
  const PlanarWindowConfig& config_;
  const Window& window_;
  const View& x_;
  const View* weights_;  // or null
  const Shape& shape_;
  int last_;
  int64_t bytes_;  // of an element
  int lanes_;
  int64_t tile_pixels_;
  int64_t staged_lines_;
  int64_t line_bytes_;
  Expression start_;
  Val padding_;
  Val outside_;  // a line that holds only padding
  Val staged_;
  Val totals_;  // [tile_filters, chunk]
};

}  // namespace

void PlanarWindowConfig::fields(Fields& f) const {
  // This stops compiling when a member is added, so that none is left out of the key.
  [[maybe_unused]] const auto& [_1, _2, _3, _4, _5, _6, _7] = *this;
  window.fields(f);
  f.add("reduction", name(reduction));
  f.add("sizes", Sizes{channels, filters, tile_filters, tile_vectors, chunk});
}

AnyEmitter PlanarWindowConfig::emitter(Kernel& k) const {
  return std::make_unique<PlanarWindowEmitter>(k, *this, k.operands().views);
}

}  // namespace kiln::cpu
