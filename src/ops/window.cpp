#include "ops/window.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "ops/rules.h"
#include "ops/wide.h"

namespace kiln {
namespace {

// Output positions that are worked on together.
constexpr int64_t kBlock = 64;

void expect_positive(std::string_view op, std::string_view what, const Sizes& values, int rank) {
  expect_entries(op, what, values.size(), rank);
  for (const int64_t value : values) {
    if (value >= 1 && value <= kMaxSize) continue;
    fail("{}: the {} {} must be from 1 to {}", op, what, to_string(values), kMaxSize);
  }
}

// The shape of `x` after `window` has slid over it.
Shape slid_shape(std::string_view op, const Window& window, const Type& x) {
  const int rank = x.rank() - 2;
  if (rank < 1) fail("{} takes [batch, channels, spatial...], but has {}", op, to_string(x));
  expect_positive(op, "window sizes", window.size, rank);
  expect_positive(op, "strides", window.stride, rank);
  expect_positive(op, "dilations", window.dilation, rank);
  for (const Shape* padding : {&window.pad_before, &window.pad_after}) {
    expect_entries(op, "padding", padding->size(), rank);
    expect_not_negative(op, "padding", *padding);
  }
  Shape shape = x.shape;
  for (int axis = 0; axis < rank; ++axis) {
    if (window.size[axis] - 1 > kMaxSize / window.dilation[axis]) {
      fail("{}: the window {} with dilations {} is too large", op, to_string(window.size),
           to_string(window.dilation));
    }
    shape[2 + axis] = window.output_size(axis, x.shape[2 + axis]);
  }
  return shape;
}

Window bound(const Window& window, const Evaluation& e) {
  return {window.size, window.stride, window.dilation, bound(window.pad_before, e),
          bound(window.pad_after, e)};
}

// Visits the output positions a block at a time, and tells which input element lies under each tap
// of their windows. That is the same for every channel.
class Blocks {
 public:
  Blocks(const Window& window, const Tensor& x, const Tensor& result)
      : window_(window),
        input_(x.sizes().begin() + 2, x.sizes().end()),
        output_(result.sizes().begin() + 2, result.sizes().end()),
        input_area_(element_count(input_)),
        output_area_(element_count(output_)),
        taps_(element_count(window.size)),
        offsets_({taps_, std::min(kBlock, output_area_)}) {}

  // Moves to the first or the next block, if there is one.
  bool next() {
    first_ += width_;
    width_ = std::min(kBlock, output_area_ - first_);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t i = 0; i < width_; ++i) {
        offsets_.data()[tap * width_ + i] = offset_under(tap, first_ + i);
      }
    }
    return width_ > 0;
  }

  int64_t taps() const { return taps_; }
  int64_t width() const { return width_; }
  int64_t widest() const { return std::min(kBlock, output_area_); }

  // A plane is one channel of one item of the batch. Fills values[taps, width].
  template <class Wide>
  void load_taps(const Tensor& x, int64_t plane, Wide padding, Wide* values) {
    load_picked(x, plane * input_area_, offsets_.data(), taps_ * width_, padding, values);
  }

  template <class Wide>
  void store_block(const Wide* values, Tensor& result, int64_t plane) const {
    store(values, width_, result, plane * output_area_ + first_);
  }

 private:
  // The offset within a plane, or -1 in the padding.
  int64_t offset_under(int64_t tap, int64_t position) const {
    int64_t offset = 0;
    int64_t stride = 1;
    for (int axis = window_.rank() - 1; axis >= 0; --axis) {
      const int64_t at = position % output_[axis] * window_.stride[axis] +
                         tap % window_.size[axis] * window_.dilation[axis] -
                         window_.pad_before[axis].constant();
      if (at < 0 || at >= input_[axis]) return -1;
      offset += at * stride;
      stride *= input_[axis];
      position /= output_[axis];
      tap /= window_.size[axis];
    }
    return offset;
  }

  const Window& window_;
  Sizes input_;
  Sizes output_;
  int64_t input_area_;
  int64_t output_area_;
  int64_t taps_;
  Scratch<int64_t> offsets_;
  int64_t first_ = 0;
  int64_t width_ = 0;
};

// Each filter is a row, which multiplies a matrix with one window in each column.
template <class Wide>
void convolve(const Conv& conv, const Tensor& x, const Tensor& weights, Tensor& result) {
  Blocks blocks(conv.window, x, result);
  const int64_t channels = weights.sizes()[1];  // in each group, as are the filters
  const int64_t filters = weights.sizes()[0] / conv.groups;
  const int64_t depth = channels * blocks.taps();
  Scratch<Wide> filter({depth});
  Scratch<Wide> columns({depth, blocks.widest()});
  std::array<Wide, kBlock> sums;

  while (blocks.next()) {
    // Groups are counted through the whole batch.
    for (int64_t group = 0; group < x.sizes()[0] * conv.groups; ++group) {
      for (int64_t c = 0; c < channels; ++c) {
        Wide* rows = columns.data() + c * blocks.taps() * blocks.width();
        blocks.load_taps(x, group * channels + c, Wide{0}, rows);
      }
      for (int64_t f = 0; f < filters; ++f) {
        load(weights, (group % conv.groups * filters + f) * depth, 1, depth, filter.data());
        row_times_matrix(filter.data(), columns.data(), depth, blocks.width(), sums.data());
        blocks.store_block(sums.data(), result, group * filters + f);
      }
    }
  }
}

template <class Wide>
void reduce_windows(const Pool& pool, const Tensor& x, Tensor& result) {
  Blocks blocks(pool.window, x, result);
  const auto identity = element<Wide>(identity_of(pool.reduction, x.dtype()), 0);
  Scratch<Wide> values({blocks.taps(), blocks.widest()});
  std::array<Wide, kBlock> totals;

  while (blocks.next()) {
    for (int64_t plane = 0; plane < x.sizes()[0] * x.sizes()[1]; ++plane) {
      blocks.load_taps(x, plane, identity, values.data());
      totals.fill(identity);
      for (int64_t tap = 0; tap < blocks.taps(); ++tap) {
        for (int64_t i = 0; i < blocks.width(); ++i) {
          totals[i] = combine(pool.reduction, totals[i], values.data()[tap * blocks.width() + i]);
        }
      }
      blocks.store_block(totals.data(), result, plane);
    }
  }
}

}  // namespace

Dim Window::output_size(int axis, const Dim& input_size) const {
  const Dim slack = input_size + pad_before[axis] + pad_after[axis] - extent(axis);
  return max(floor_div(slack, stride[axis]) + 1, 0);
}

void Window::fields(Fields& f) const {
  f.add("size", size);
  f.add("stride", stride);
  f.add("dilation", dilation);
  f.add("pad_before", pad_before);
  f.add("pad_after", pad_after);
}

void Conv::fields(Fields& f) const {
  window.fields(f);
  f.add("groups", groups);
  if (is_direct) f.add("is_direct", 1);
}

Types Conv::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 2);
  const Type& x = inputs[0];
  const Type& weights = inputs[1];
  expect_same_dtype(kName, x, weights);
  expect_number(kName, x);
  Shape shape = slid_shape(kName, window, x);

  const auto reject = [&](std::string_view reason) {
    fail("cannot convolve {} with the weights {}: {}", to_string(x), to_string(weights), reason);
  };
  if (weights.rank() != x.rank()) reject("their ranks differ");
  if (groups < 1) reject(format("there must be at least 1 group, not {}", groups));
  if (!may_agree(x.shape[1], weights.shape[1] * groups)) {
    reject(format("they take {} channels, with groups = {}", to_string(weights.shape[1] * groups),
                  groups));
  }
  if (!may_agree(floor_mod(weights.shape[0], groups), 0)) {
    reject(format("the output channels do not divide into {} groups", groups));
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (may_agree(weights.shape[2 + axis], window.size[axis])) continue;
    reject(format("the window is {}", to_string(window.size)));
  }
  shape[1] = weights.shape[0];
  return {{x.dtype, shape}};
}

void Conv::evaluate(Evaluation& e) const {
  const Conv conv{bound(window, e), groups};
  Tensor& result = checked_output(conv, e);
  if (result.count() == 0) return;
  with_wide_type(result.dtype(),
                 [&]<class Wide>(Wide) { convolve<Wide>(conv, e.input(0), e.input(1), result); });
}

void Pool::fields(Fields& f) const {
  f.add("reduction", name(reduction));
  window.fields(f);
}

Types Pool::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  expect_reducible(reduction, inputs[0]);
  return {{inputs[0].dtype, slid_shape(kName, window, inputs[0])}};
}

void Pool::evaluate(Evaluation& e) const {
  const Pool pool{reduction, bound(window, e)};
  Tensor& result = checked_output(pool, e);
  if (result.count() == 0) return;
  with_wide_type(result.dtype(),
                 [&]<class Wide>(Wide) { reduce_windows<Wide>(pool, e.input(0), result); });
}

}  // namespace kiln
