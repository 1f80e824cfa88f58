#include "targets/cpu/kernels/window.h"

#include <algorithm>

#include "targets/common/integer_ops.h"
#include "targets/cpu/kernels/conv.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kWidestLine = 7;

// A work item is a few neighbouring pixels of one output row, in all channels. It takes the window
// a line at a time, and loads each input pixel of that line once for all the outputs that use it.
class WindowEmitter {
 public:
  WindowEmitter(Kernel& kernel, const Window& window, Reduction reduction, const View& x,
                const View* weights, Value result, const Fusion& fusion)
      : k_(kernel),
        window_(window),
        reduction_(reduction),
        x_(x),
        dtype_(weights != nullptr && is_byte_code(x.dtype()) ? DType::F32 : x.dtype()),
        result_(result),
        shape_(fusion.shape),
        last_(window.rank() - 1),
        line_taps_(window.size[last_] <= kWidestLine ? window.size[last_] : 1),
        lines_(element_count(window.size) / line_taps_),
        pixels_(choose_pixels()),
        columns_(columns_under(pixels_)),
        start_(kernel, fusion, {1}),
        padding_(dtype_ != x.dtype() ? Encoding(kernel, result, fusion, 0).zero()
                                     : constant_element(kernel, identity_of(reduction, x.dtype()))),
        table_(kernel, x, lines_, columns_, padding_) {
    if (weights != nullptr) weights_ = *weights;
    if (dtype_ != x.dtype()) widen_weights(*weights_);
  }

  void emit() {
    const Dim steps = element_count(shape_) * element_count(window_.size);
    k_.launch().flops = steps * (weights_ ? 2 : 1);
    k_.launch().instructions = floor_div(2 * steps, k_.machine().lanes());

    Axes row_axes = pixel_axes(x_.rank());
    row_axes.pop_back();
    Shape grid = permuted(shape_, row_axes);
    const Dim rows = element_count(grid);
    const Dim tiles = ceil_div(shape_.back(), pixels_);
    k_.for_each_item(rows * tiles, [&](Val item) {
      const std::vector<Val> place = k_.coordinates(item, {rows, tiles});
      const Val first = place[1] * pixels_;
      fill_table(k_.coordinates(place[0], grid), first);
      const Expression corner = start_.at(row_axes, place[0]).at({last_ + 2}, first);
      const Val valid =
          floor_mod(shape_.back(), pixels_) == 0 ? Val(pixels_) : k_.size(shape_.back()) - first;
      k_.sweep(0, k_.size(shape_[1]), shape_[1], [&](Val channel, Lanes lanes) {
        finish_tile(k_, {accumulate(channel, lanes), valid, channel, {lanes}}, result_,
                    element_count(window_.size),
                    [&](Val pixel) { return corner.at({last_ + 2}, pixel); });
      });
    });
  }

 private:
  // Codes are multiplied in f32, which is exact for so few terms, and quicker than i32.
  void widen_weights(View& weights) {
    Axes taps = all_axes(weights.rank());
    taps.erase(taps.begin());
    weight_sums_ = k_.address(column_sums({weights, {}, taps, 0}, k_.machine().lanes()));
    weights.buffer = constant_view(evaluated(Cast{dtype_}, {weights.buffer->contents})).buffer;
  }

  // Sums of codes start from what makes up for their zero point.
  Val initial_total(Val channel, int width) const {
    if (!weight_sums_) return splat(padding_, width);
    const Val sums = k_.load(DType::I32, *weight_sums_ + channel * size_of(DType::I32), {width});
    return 0.0 - convert(sums, dtype_) * convert(padding_, dtype_);
  }

  int64_t column_of(int64_t pixel, int64_t tap) const {
    return pixel * window_.stride[last_] + tap * window_.dilation[last_];
  }

  // The input columns that one line of the window covers for so many pixels, from the first.
  Sizes columns_under(int64_t pixels) const {
    Sizes columns;
    for (int64_t i = 0; i < pixels * line_taps_; ++i) {
      columns.push_back(column_of(i / line_taps_, i % line_taps_));
    }
    std::ranges::sort(columns);
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    return columns;
  }

  int64_t choose_pixels() const {
    const int64_t registers = k_.machine().vector_registers / Machine::registers_for(x_.dtype());
    const int64_t most = std::clamp<int64_t>(registers - line_taps_ - 2, 1, 10);
    const int64_t width = std::max<int64_t>(typical(shape_.back()), 1);
    // Each tile costs about as much again as two of its pixels.
    const auto cost = [&](int64_t pixels) { return (width + pixels - 1) / pixels * (pixels + 2); };
    int64_t best = 1;
    for (int64_t pixels = 2; pixels <= most; ++pixels) {
      if (cost(pixels) < cost(best)) best = pixels;
    }
    return best;
  }

  // `row` is the position along the batch axis and all spatial axes but the last.
  void fill_table(const std::vector<Val>& row, Val first_pixel) {
    Shape line_grid = to_shape(window_.size);
    line_grid.back() = window_.size[last_] / line_taps_;
    k_.repeat(lines_, [&](Val line) {
      const std::vector<Val> tap = k_.coordinates(line, line_grid);
      std::vector<Val> position = row;
      position.push_back(first_pixel);
      for (int axis = 0; axis <= last_; ++axis) {
        position[axis + 1] = position[axis + 1] * window_.stride[axis] +
                             tap[axis] * window_.dilation[axis] - k_.size(window_.pad_before[axis]);
      }
      table_.set_line(line, position);
    });
  }

  // The processor cannot foresee reads that hop from pixel to pixel. So while one tile goes through
  // its channels, it fetches the next tile's part of each line from start to end.
  void prefetch_next_tile(Val line, Val channel) {
    const int64_t bytes = size_of(x_.dtype());
    if (typical(element_count(x_.shape)) * bytes < k_.machine().l2_bytes ||
        x_.strides.back() != x_.shape[1]) {
      return;
    }
    const int64_t advance = pixels_ * window_.stride[last_];
    const Val next = table_.address(line, std::ssize(columns_) - 1) + k_.stride(x_, last_ + 2) +
                     channel * (advance * bytes);
    const int64_t share = std::min<int64_t>(advance, 32) * k_.machine().lanes() * bytes;
    for (int64_t i = 0; i < share; i += kCacheLineBytes) k_.prefetch(next + i);
  }

  std::vector<Val> load_weights(const View& weights, Val line, Val channel,
                                const Lanes& lanes) const {
    Axes axes = pixel_axes(x_.rank());
    axes.erase(axes.begin());
    const Val start = k_.address(weights) + channel * size_of(dtype_) +
                      k_.offset(weights, weights.shape, axes, line * line_taps_);
    std::vector<Val> values(line_taps_);
    for (int64_t tap = 0; tap < line_taps_; ++tap) {
      values[tap] = k_.load(dtype_, start + tap * k_.stride(weights, last_ + 2), lanes);
    }
    return values;
  }

  std::vector<std::vector<Val>> accumulate(Val channel, const Lanes& lanes) {
    std::vector<Var> totals;
    totals.reserve(pixels_);
    const Val initial = initial_total(channel, lanes.width);
    for (int64_t i = 0; i < pixels_; ++i) totals.emplace_back(initial);
    k_.loop(lines_, [&](Val line) {
      const auto weights =
          weights_ ? load_weights(*weights_, line, channel, lanes) : std::vector<Val>();
      prefetch_next_tile(line, channel);
      for (int64_t c = 0; c < std::ssize(columns_); ++c) {
        const Val pixel = table_.address(line, c);
        const Val value =
            convert(k_.load(x_.dtype(), pixel + channel * size_of(x_.dtype()), lanes), dtype_);
        for (int64_t i = 0; i < pixels_ * line_taps_; ++i) {
          if (column_of(i / line_taps_, i % line_taps_) != columns_[c]) continue;
          const Var& total = totals[i / line_taps_];
          total.set(weights.empty() ? combine(reduction_, total.get(), value)
                                    : multiply_add(value, weights[i % line_taps_], total.get()));
        }
      }
    });
    std::vector<std::vector<Val>> values(totals.size());
    for (size_t i = 0; i < totals.size(); ++i) values[i] = {totals[i].get()};
    return values;
  }

  Kernel& k_;
  const Window& window_;
  Reduction reduction_;
  const View& x_;
  DType dtype_;  // of the totals
  Value result_;
  const Shape& shape_;
  int last_;           // among the spatial axes
  int64_t line_taps_;  // the window's width, or 1 if that is too wide to write out
  int64_t lines_;
  int64_t pixels_;
  Sizes columns_;
  Expression start_;
  Val padding_;
  PixelTable table_;
  std::optional<View> weights_;
  std::optional<Val> weight_sums_;
};

}  // namespace

void emit_pool(Kernel& k, const Pool& pool, const View& x, Value result, const Fusion& fusion) {
  WindowEmitter(k, pool.window, pool.reduction, x, nullptr, result, fusion).emit();
}

void emit_depthwise(Kernel& k, const Window& window, const View& x, const View& weights,
                    Value result, const Fusion& fusion) {
  WindowEmitter(k, window, Reduction::Sum, x, &weights, result, fusion).emit();
}

}  // namespace kiln::cpu
