#include "targets/cpu/kernels/window.h"

#include <algorithm>

#include "targets/cpu/kernels/conv.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kAddressBytes = 8;
constexpr int64_t kWidestLine = 7;

// A work item is a few neighbouring pixels of one output row, in all channels. It takes the window
// a line at a time, and loads each input pixel of that line once for all the outputs that use it.
// The pixels' addresses are listed first, with padding pointing at a pixel of identities, so the
// loop over channels is the same at the borders as inside.
class WindowEmitter {
 public:
  WindowEmitter(Kernel& kernel, const Window& window, Reduction reduction, const View& x,
                const View* weights, Value result, const Fusion& fusion)
      : k_(kernel),
        window_(window),
        reduction_(reduction),
        x_(x),
        weights_(weights),
        result_(result),
        shape_(fusion.shape),
        last_(window.rank() - 1),
        line_taps_(window.size[last_] <= kWidestLine ? window.size[last_] : 1),
        lines_(element_count(window.size) / line_taps_),
        pixels_(choose_pixels()),
        columns_(columns_under(pixels_)),
        start_(kernel, fusion, {1}),
        identity_(constant_element(kernel, identity_of(reduction, x.dtype()))),
        padding_(kernel.filled_scratch(identity_, shape_[1])),
        address_lanes_(kernel.machine().vector_bytes / static_cast<int>(kAddressBytes)),
        line_bytes_(round_up(std::ssize(columns_), address_lanes_).constant() * kAddressBytes),
        table_(kernel.reserve_scratch(lines_ * line_bytes_)) {}

  void emit() {
    const Dim steps = element_count(shape_) * element_count(window_.size);
    k_.launch().flops = steps * (weights_ != nullptr ? 2 : 1);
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
      Val address = k_.address(x_) + row[0] * k_.stride(x_, 0);
      Val width = k_.size(x_.shape.back());  // becomes 0 if the line is outside
      Val position;
      for (int axis = 0; axis <= last_; ++axis) {
        position = (axis < last_ ? row[axis + 1] : first_pixel) * window_.stride[axis] +
                   tap[axis] * window_.dilation[axis] - k_.size(window_.pad_before[axis]);
        address = address + position * k_.stride(x_, axis + 2);
        if (axis < last_) width = select(in_range(position, k_.size(x_.shape[axis + 2])), width, 0);
      }
      for (size_t i = 0; i < columns_.size(); i += address_lanes_) {
        const Val columns = column_vector(i);
        k_.store(table_ + line * line_bytes_ + static_cast<int64_t>(i) * kAddressBytes,
                 select(in_range(columns + position, width),
                        columns * k_.stride(x_, last_ + 2) + address, padding_),
                 {address_lanes_});
      }
    });
  }

  Val column_vector(size_t first) const {
    Val columns = k_.typed(0, DType::I64, address_lanes_);
    for (int i = 0; i < address_lanes_ && first + i < columns_.size(); ++i) {
      columns = with_lane(columns, i, k_.typed(columns_[first + i], DType::I64));
    }
    return columns;
  }

  std::vector<Val> load_weights(Val line, Val channel, const Lanes& lanes) const {
    Axes axes = pixel_axes(x_.rank());
    axes.erase(axes.begin());
    const Val start = k_.address(*weights_) + channel * size_of(x_.dtype()) +
                      k_.offset(*weights_, weights_->shape, axes, line * line_taps_);
    std::vector<Val> values(line_taps_);
    for (int64_t tap = 0; tap < line_taps_; ++tap) {
      values[tap] = k_.load(x_.dtype(), start + tap * k_.stride(*weights_, last_ + 2), lanes);
    }
    return values;
  }

  std::vector<std::vector<Val>> accumulate(Val channel, const Lanes& lanes) {
    std::vector<Var> totals;
    for (int64_t i = 0; i < pixels_; ++i) totals.emplace_back(splat(identity_, lanes.width));
    k_.loop(lines_, [&](Val line) {
      const auto weights =
          weights_ != nullptr ? load_weights(line, channel, lanes) : std::vector<Val>();
      const Val entries = table_ + line * line_bytes_;
      for (int64_t c = 0; c < std::ssize(columns_); ++c) {
        const Val pixel = k_.load(DType::I64, entries + c * kAddressBytes);
        const Val value = k_.load(x_.dtype(), pixel + channel * size_of(x_.dtype()), lanes);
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
  const View* weights_;
  Value result_;
  const Shape& shape_;
  int last_;           // among the spatial axes
  int64_t line_taps_;  // the window's width, or 1 if that is too wide to write out
  int64_t lines_;
  int64_t pixels_;
  Sizes columns_;
  Expression start_;
  Val identity_;
  Val padding_;
  int address_lanes_;
  int64_t line_bytes_;  // in the table
  Val table_;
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
