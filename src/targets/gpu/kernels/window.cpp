#include "targets/gpu/kernels/window.h"

#include <algorithm>
#include <map>

#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

constexpr int kMaxTapsWrittenOut = 25;

class WindowWriter {
 public:
  // Without weights, it is a pool.
  WindowWriter(Kernel& k, const Window& window, Reduction reduction, const View& x,
               const View* weights, Value result, const Fusion& fusion)
      : k_(k),
        window_(window),
        reduction_(reduction),
        x_(x),
        weights_(weights),
        result_(result),
        fusion_(fusion),
        last_(window.rank() - 1),
        width_(vector_width(x, x.shape, {1}, 4)),
        strip_(choose_strip()) {}

  void write() {
    place_thread();
    for (Expression& pixel : pixels_) pixel.load_constants();
    k_.await_inputs();
    const Term identity = literal(identity_of(reduction_, result_.dtype()));
    totals_.resize(strip_);
    for (Lanes& total : totals_) {
      for (int i = 0; i < width_; ++i) total.push_back(k_.variable(result_.dtype(), identity));
    }
    const int64_t rows = element_count(Sizes(window_.size.begin(), window_.size.end() - 1));
    k_.repeat(rows, rows_written_out(), [&](const Term& row) { add_row(row); });
    for (int p = 0; p < strip_; ++p) {
      pixels_[p].define(result_, totals_[p]);
      pixels_[p].store_all(strip_ == 1 ? 1 : columns_[p] < k_.size(fusion_.shape.back()));
    }
  }

 private:
  // Neighbours in a row share what they read, which is worth it once there are threads to spare.
  int choose_strip() const {
    const int64_t threads = typical(element_count(fusion_.shape)) / width_;
    const int64_t each = threads / (1024 * int64_t{k_.machine().multiprocessors});
    const bool overlaps =
        window_.dilation.back() == 1 && window_.stride.back() < window_.size.back();
    if (!overlaps || window_.size.back() > 7 || typical(fusion_.shape.back()) < 4) return 1;
    return each >= 4 ? 4 : each >= 2 ? 2 : 1;
  }

  // Compilers start all the loads of such rows at once, so registers must hold them.
  int rows_written_out() const {
    constexpr int kOtherRegisters = 40;
    const int64_t taps = window_.size.back();
    const int64_t vectors = (strip_ - 1) * window_.stride.back() + taps * (weights_ ? 2 : 1);
    const int64_t words = vectors * width_ * std::max<int64_t>(size_of(result_.dtype()) / 4, 1);
    const int64_t registers = k_.machine().registers_for(kFewestGroupsPerCore, k_.threads());
    return static_cast<int>(std::clamp<int64_t>(
        std::min(kMaxTapsWrittenOut / taps, (registers - kOtherRegisters) / words), 1,
        kMaxTapsWrittenOut));
  }

  void place_thread() {
    Shape sizes = permuted(fusion_.shape, channels_last(x_.rank()));
    sizes[last_ + 1] = ceil_div(sizes[last_ + 1], strip_);
    sizes.back() = floor_div(sizes.back(), width_);
    const Lanes position = k_.coordinates(k_.one_thread_each(element_count(sizes)), sizes);
    channel_ = k_.let(position.back() * width_);
    base_ = k_.let(position[0] * k_.size(x_.strides[0]) + channel_ * k_.size(x_.strides[1]));

    Expression row = Expression(k_, fusion_, 1, width_).at({0}, position[0]).at({1}, channel_);
    for (int axis = 0; axis < last_; ++axis) {
      row = row.at({axis + 2}, position[axis + 1]);
      starts_.push_back(k_.let(position[axis + 1] * window_.stride[axis]));
    }
    for (int p = 0; p < strip_; ++p) {
      columns_.push_back(k_.let(position[last_ + 1] * strip_ + p));
      const Term last_column = k_.size(fusion_.shape.back()) - 1;
      pixels_.push_back(
          row.at({last_ + 2}, p == 0 ? columns_[p] : lesser(columns_[p], last_column)));
    }
    starts_.push_back(k_.let(columns_[0] * window_.stride[last_]));
  }

  struct Pixel {
    Lanes channels;
    Term is_inside;
  };

  void add_row(const Term& row) {
    const Lanes taps =
        k_.coordinates(row, to_shape({window_.size.begin(), window_.size.end() - 1}));
    Term offset = base_;
    Term row_is_inside = 1;
    for (int axis = 0; axis < last_; ++axis) {
      const auto [place, is_inside] =
          locate_tap(k_, window_, x_, axis, starts_[axis], taps[axis] * window_.dilation[axis]);
      offset = offset + place;
      row_is_inside = row_is_inside & is_inside;
    }
    std::map<std::string, Pixel> loaded;  // by their distance from the strip's start
    k_.repeat(window_.size.back(), kMaxTapsWrittenOut, [&](const Term& tap) {
      const Lanes weights = load_weights(row * window_.size.back() + tap);
      for (int p = 0; p < strip_; ++p) {
        const Term distance = tap * window_.dilation.back() + p * window_.stride.back();
        if (!loaded.contains(distance.text())) {
          loaded.emplace(distance.text(), load_pixel(k_.let(offset), row_is_inside, distance));
        }
        add_tap(totals_[p], loaded.at(distance.text()), weights);
      }
    });
  }

  Pixel load_pixel(const Term& row_offset, const Term& row_is_inside, const Term& distance) {
    auto [place, is_inside] = locate_tap(k_, window_, x_, last_, starts_[last_], distance);
    // The last strip may reach beyond the row, though the window has no padding.
    if (strip_ > 1) {
      is_inside =
          spell("within($, $)", starts_[last_] + distance - k_.size(window_.pad_before.back()),
                k_.size(x_.shape.back()));
    }
    is_inside = row_is_inside & is_inside;
    return {k_.load(k_.pointer(x_) + (row_offset + place), width_, is_inside), is_inside};
  }

  Lanes load_weights(const Term& tap) {
    if (weights_ == nullptr) return {};
    const Term offset = k_.offset(*weights_, weights_->shape, spatial_axes(x_.rank()), tap);
    return k_.load(k_.pointer(*weights_) + (offset + channel_), width_);
  }

  void add_tap(const Lanes& total, const Pixel& x, const Lanes& weights) {
    const DType dtype = result_.dtype();
    k_.when(reduction_ == Reduction::Sum ? 1 : x.is_inside, [&] {
      for (int i = 0; i < width_; ++i) {
        k_.line("$ = $;", total[i],
                weights.empty() ? combine(reduction_, dtype, total[i], x.channels[i])
                                : multiply_add(dtype, x.channels[i], weights[i], total[i]));
      }
    });
  }

  Kernel& k_;
  const Window& window_;
  Reduction reduction_;
  const View& x_;
  const View* weights_;
  Value result_;
  const Fusion& fusion_;
  int last_;  // of the spatial axes
  int width_;
  int strip_;
  Term channel_ = 0;
  Term base_ = 0;  // of this thread's image and channels in x
  Lanes starts_;
  Lanes columns_;
  std::vector<Expression> pixels_;
  std::vector<Lanes> totals_;
};

}  // namespace

Axes spatial_axes(int rank) {
  const Axes axes = all_axes(rank);
  return {axes.begin() + 2, axes.end()};
}

std::pair<Term, Term> locate_tap(Kernel& k, const Window& window, const View& x, int axis,
                                 const Term& start, const Term& distance) {
  const Term position = k.let(start - k.size(window.pad_before[axis])) + distance;
  const bool is_padded = window.pad_before[axis] != 0 || window.pad_after[axis] != 0;
  return {position * k.size(x.strides[axis + 2]),
          is_padded ? spell("within($, $)", position, k.size(x.shape[axis + 2])) : 1};
}

void emit_pool(Kernel& k, const Pool& pool, const View& x, Value result, const Fusion& fusion) {
  WindowWriter(k, pool.window, pool.reduction, x, nullptr, result, fusion).write();
}

void emit_depthwise(Kernel& k, const Window& window, const View& x, const View& weights,
                    Value result, const Fusion& fusion) {
  k.launch().flops = 2 * element_count(fusion.shape) * element_count(window.size);
  WindowWriter(k, window, Reduction::Sum, x, &weights, result, fusion).write();
}

}  // namespace kiln::gpu
