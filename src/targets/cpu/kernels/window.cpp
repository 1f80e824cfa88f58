#include "targets/cpu/kernels/window.h"

#include <algorithm>

#include "ops/constant_ops.h"
#include "ops/integer_ops.h"
#include "targets/cpu/denormals.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

// A region is a few neighbouring pixels of one output row, in all channels. It takes the window
// a line at a time, and loads each input pixel of that line once for all the outputs that use it.
class WindowEmitter final : public Emitter {
 public:
  WindowEmitter(Kernel& kernel, const WindowConfig& config, const std::vector<View>& operands)
      : k_(kernel),
        window_(config.window),
        reduction_(config.reduction),
        x_(operands[WindowConfig::kImage]),
        dtype_(operands.size() > WindowConfig::kWeightSums ? DType::F32 : x_.dtype()),
        result_(kernel.fusion().anchor->output()),
        shape_(kernel.fusion().shape),
        last_(window_.rank() - 1),
        line_taps_(config.line_taps),
        lines_(element_count(window_.size) / line_taps_),
        pixels_(config.pixels),
        columns_(columns_under(pixels_)),
        row_axes_(pixel_axes(x_.rank())),
        start_(kernel, {1}),
        padding_(dtype_ != x_.dtype()
                     ? Encoding(kernel, 0).zero()
                     : constant_element(kernel, identity_of(reduction_, x_.dtype()))),
        table_(kernel, x_, lines_, columns_, padding_) {
    row_axes_.pop_back();
    if (operands.size() > WindowConfig::kWeights) weights_ = operands[WindowConfig::kWeights];
    if (dtype_ != x_.dtype()) weight_sums_ = k_.address(operands[WindowConfig::kWeightSums]);
  }

  Work work() const override {
    const Dim steps = element_count(shape_) * element_count(window_.size);
    return {{element_count(permuted(shape_, row_axes_)), ceil_div(shape_.back(), pixels_)},
            floor_div(2 * steps, k_.machine().lanes()),
            steps * (weights_ ? 2 : 1)};
  }

  void emit(const Region& region) override {
    const Val first = region[1] * pixels_;
    fill_table(k_.coordinates(region[0], permuted(shape_, row_axes_)), first);
    const Expression corner = start_.at(row_axes_, region[0]).at({last_ + 2}, first);
    const Val valid =
        floor_mod(shape_.back(), pixels_) == 0 ? Val(pixels_) : k_.size(shape_.back()) - first;
    k_.sweep(0, k_.size(shape_[1]), shape_[1], [&](Val channel, Lanes lanes) {
      finish_tile(k_, {accumulate(channel, lanes), valid, channel, {lanes}}, result_,
                  element_count(window_.size),
                  [&](Val pixel) { return corner.at({last_ + 2}, pixel); });
    });
  }

 private:
  // Sums of quantised values start from what makes up for their zero point.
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
  int last_;  // among the spatial axes
  int64_t line_taps_;
  int64_t lines_;
  int64_t pixels_;
  Sizes columns_;
  Axes row_axes_;  // the batch, and all spatial axes but the last
  Expression start_;
  Val padding_;
  PixelTable table_;
  std::optional<View> weights_;
  std::optional<Val> weight_sums_;
};

}  // namespace

void WindowConfig::fields(Fields& f) const {
  [[maybe_unused]] const auto& [_1, _2, _3, _4] = *this;  // so that a new member is not left out
  window.fields(f);
  f.add("reduction", name(reduction));
  f.add("line_taps", line_taps);
  f.add("pixels", pixels);
}

AnyEmitter WindowConfig::emitter(Kernel& k) const {
  return std::make_unique<WindowEmitter>(k, *this, k.operands().views);
}

WindowConfig choose_window(const Window& window, Reduction reduction, const Fusion& fusion,
                           const Machine& machine) {
  WindowConfig config{window, reduction, window.size.back() <= kWidestLine ? window.size.back() : 1,
                      1};
  const int64_t registers =
      machine.vector_registers / Machine::registers_for(fusion.anchor_input(0).dtype());
  const int64_t most = std::clamp<int64_t>(registers - config.line_taps - 2, 1, 10);
  const int64_t width = std::max<int64_t>(typical(fusion.shape.back()), 1);
  // Each tile costs about as much again as two of its pixels.
  const auto cost = [&](int64_t pixels) { return (width + pixels - 1) / pixels * (pixels + 2); };
  for (int64_t pixels = 2; pixels <= most; ++pixels) {
    if (cost(pixels) < cost(config.pixels)) config.pixels = pixels;
  }
  return config;
}

// Quantised values are multiplied in f32, which is exact for so few terms, and quicker than i32.
std::vector<View> pack_depthwise(View weights, DType image, const Machine& machine) {
  if (!is_byte(image)) return {flushed(weights)};
  Axes taps = all_axes(weights.rank());
  taps.erase(taps.begin());
  const View sums = column_sums({weights, {}, taps, 0}, machine.lanes());
  weights.buffer = constant_view(folded(Cast{DType::F32}, {weights.buffer->contents})).buffer;
  return {weights, sums};
}

}  // namespace kiln::cpu
