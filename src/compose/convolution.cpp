#include "compose/convolution.h"

#include <map>
#include <numeric>

#include "base/error.h"
#include "compose/blocks.h"
#include "compose/expr.h"
#include "compose/shapes.h"

// With stride s, elements p, p + s, ... of a transposed convolution meet only taps p, p + s, ... of
// the window. So each such phase is an ordinary convolution of the input as it stands, and one Conv
// works out all that have the same taps, as channels ordered [group, phases..., channel]. Filling
// in a phase's missing taps with zeros would not do, as they make NaN of an input that is not
// finite.
namespace kiln {
namespace {

int64_t taps_per_phase(const Window& window, int axis) {
  const int64_t stride = window.stride[axis];
  return stride == 1 ? window.size[axis] : (window.extent(axis) + stride - 1) / stride;
}

Value pad_end(Builder& b, Value x, int axis, const Dim& count) {
  Shape after(x.rank(), 0);
  after[axis] = count;
  return b.pad(x, Shape(x.rank(), 0), after, b.scalar(x.dtype(), 0));
}

// Gives each tap its place in the window's extent, with zeros up to a whole number of strides.
Value spread_taps(Builder& b, Value weights, const Window& window, int spatial) {
  const int axis = 2 + spatial;
  if (const int64_t dilation = window.dilation[spatial]; dilation > 1) {
    Shape shape = weights.shape();
    shape[axis] *= dilation;
    const Value spaced = pad_end(b, unsqueeze(b, weights, {axis + 1}), axis + 1, dilation - 1);
    weights = b.slice(b.reshape(spaced, shape), axis, 0, window.extent(spatial));
  }
  const int64_t length = taps_per_phase(window, spatial) * window.stride[spatial];
  return pad_end(b, weights, axis, length - window.extent(spatial));
}

// As [group, phases..., output channel, input channel, taps...].
Value phase_weights(Builder& b, Value weights, const Window& window, int64_t groups) {
  const Dim inputs = floor_div(weights.dim(0), groups);
  Shape split = {groups, inputs, weights.dim(1)};  // and [taps, phases] for each spatial axis
  Axes order = {0};
  Axes tap_axes;
  for (int i = 0; i < window.rank(); ++i) {
    if (window.stride[i] > 1) weights = spread_taps(b, weights, window, i);
    split.insert(split.end(), {taps_per_phase(window, i), window.stride[i]});
    tap_axes.push_back(3 + 2 * i);
    order.push_back(4 + 2 * i);
  }
  order.insert(order.end(), {2, 1});
  order.insert(order.end(), tap_axes.begin(), tap_axes.end());

  weights = b.reshape(weights, split);
  for (const int axis : tap_axes)
    weights = b.slice(weights, axis, split[axis] - 1, split[axis], -1);
  return b.transpose(weights, order);
}

// Neighbouring phases that have the same taps, which are numbered as in phase_weights().
struct Run {
  int64_t phases = 1;
  int64_t first_tap = 0;
  int64_t taps = 0;
};

std::vector<Run> runs_of_phases(const Window& window, int axis) {
  const int64_t stride = window.stride[axis];
  if (stride == 1) return {{.taps = window.size[axis]}};
  constexpr int64_t kMaxTaps = 1 << 16;  // each may become a convolution of its own
  if (element_count(window.size) > kMaxTaps) {
    fail("a strided window of {} has more than {} taps", to_string(window.size), kMaxTaps);
  }
  std::map<int64_t, Run> by_phase;
  for (int64_t tap = 0; tap < window.size[axis]; ++tap) {
    const int64_t place = tap * window.dilation[axis];
    Run& run = by_phase[place % stride];
    run.first_tap = taps_per_phase(window, axis) - 1 - place / stride;
    ++run.taps;
  }
  std::vector<Run> runs;
  int64_t next = 0;
  for (const auto& [phase, run] : by_phase) {
    if (phase > next) runs.push_back({.phases = phase - next});
    if (!runs.empty() && runs.back().first_tap == run.first_tap && runs.back().taps == run.taps) {
      ++runs.back().phases;
    } else {
      runs.push_back(run);
    }
    next = phase + 1;
  }
  if (stride > next) runs.push_back({.phases = stride - next});
  return runs;
}

// The convolution of `x` by phase_weights(), as [batch, group, phases..., channel, positions...].
struct PhaseConvolver {
  Builder& b;
  Value x;
  const Window& window;

  // Takes the runs on `axis` and on those after it one by one.
  Value convolve(Value weights, const Window& phased, int axis) const {
    if (axis == window.rank()) return convolve_at_once(weights, phased);
    Values parts;
    int64_t phase = 0;
    for (const Run& run : runs_of_phases(window, axis)) {
      parts.push_back(
          convolve_run(b.slice(weights, 1 + axis, phase, run.phases), phased, axis, run));
      phase += run.phases;
    }
    return b.concat(parts, 2 + axis);
  }

  Value convolve_run(Value weights, Window phased, int axis, const Run& run) const {
    if (run.taps == 0) return b.broadcast(b.scalar(x.dtype(), 0), result_shape(weights, phased));
    if (run.taps == phased.size[axis]) return convolve(weights, phased, axis + 1);

    const int64_t step =
        window.dilation[axis] / std::gcd(window.dilation[axis], window.stride[axis]);
    const int64_t unused_after = phased.size[axis] - 1 - run.first_tap - (run.taps - 1) * step;
    const int along = window.rank() + 3 + axis;  // of the taps, and of the result's positions
    const Dim length = positions(phased, axis);
    // Each tap that is left out takes some padding with it, or else adds a position to cut off.
    const Dim surplus = max(run.first_tap - phased.pad_before[axis], 0);
    phased.pad_before[axis] = max(phased.pad_before[axis] - run.first_tap, 0);
    phased.pad_after[axis] = max(phased.pad_after[axis] - unused_after, 0);
    phased.size[axis] = run.taps;
    phased.dilation[axis] = run.taps > 1 ? step : 1;
    weights = b.slice(weights, along, run.first_tap, run.taps, step);
    return b.slice(convolve(weights, phased, axis + 1), along, surplus, length);
  }

  Value convolve_at_once(Value weights, const Window& phased) const {
    const auto inputs = weights.shape().begin() + window.rank() + 2;
    Shape flat = {element_count(Shape(weights.shape().begin(), inputs))};
    flat.insert(flat.end(), inputs, weights.shape().end());
    const Value y = b.conv(x, b.reshape(weights, flat), phased, weights.dim(0).constant());
    return b.reshape(y, result_shape(weights, phased));
  }

  Dim positions(const Window& phased, int axis) const {
    const Dim padded = x.dim(2 + axis) + phased.pad_before[axis] + phased.pad_after[axis];
    return padded - phased.extent(axis) + 1;
  }

  Shape result_shape(Value weights, const Window& phased) const {
    Shape shape = {x.dim(0)};
    shape.insert(shape.end(), weights.shape().begin(), weights.shape().begin() + window.rank() + 2);
    for (int axis = 0; axis < window.rank(); ++axis) shape.push_back(positions(phased, axis));
    return shape;
  }
};

Value phase_bias(Builder& b, Value bias, const Window& window, int64_t groups) {
  const Dim channels = floor_div(bias.dim(0), groups);
  const Shape shape = {groups, element_count(window.stride), channels};
  const Value repeated = b.broadcast(b.reshape(bias, {groups, 1, channels}), shape);
  return place_at(b, b.reshape(repeated, {element_count(shape)}), 1, 2 + window.rank());
}

}  // namespace

Dim spread_size(const Window& window, int axis, const Dim& input_size) {
  return (input_size - 1) * window.stride[axis] + window.extent(axis);
}

Window cropped_to(Window window, const Shape& input, const Shape& result) {
  for (int i = 0; i < window.rank(); ++i)
    window.pad_after[i] =
        spread_size(window, i, input[2 + i]) - window.pad_before[i] - result[2 + i];
  return window;
}

Value conv_transpose(Builder& b, Value x, Value weights, Value bias, const Window& window,
                     int64_t groups) {
  b.require(equal(x.dim(1), weights.dim(0)), "the input has {} channels, but the weights take {}",
            {x.dim(1), weights.dim(0)});
  b.require(equal(floor_mod(weights.dim(0), groups), 0), "{} channels cannot form {} groups",
            {weights.dim(0), groups});
  Window phased = window;
  Shape starts;
  Shape sizes;
  for (int i = 0; i < window.rank(); ++i) {
    const Dim& input = x.dim(2 + i);
    const Dim& cropped = window.pad_before[i];
    const int64_t stride = window.stride[i];
    sizes.push_back(spread_size(window, i, input) - cropped - window.pad_after[i]);
    b.require(at_least(sizes[i], 1), "the padding leaves axis {} of the result with size {}",
              {2 + i, sizes[i]});

    phased.size[i] = taps_per_phase(window, i);
    phased.stride[i] = 1;
    if (stride > 1) phased.dilation[i] = 1;
    // Windows whose every phase would be cropped are left out, as far as less padding does that.
    const int64_t full_padding = phased.extent(i) - 1;
    const Dim first = min(floor_div(cropped, stride), full_padding);
    phased.pad_before[i] = full_padding - first;
    phased.pad_after[i] = max(ceil_div(cropped + sizes[i], stride) - input, 0);
    starts.push_back(cropped - first * stride);
  }

  Value y =
      PhaseConvolver{b, x, window}.convolve(phase_weights(b, weights, window, groups), phased, 0);
  Shape shape = {x.dim(0), groups * weights.dim(1) * element_count(window.stride)};
  shape.insert(shape.end(), y.shape().end() - window.rank(), y.shape().end());
  y = b.reshape(y, shape);
  if (bias) y = Expr(b, y) + phase_bias(b, bias, window, groups);
  if (phased.stride != window.stride) y = depth_to_space(b, y, window.stride, groups);
  for (int i = 0; i < window.rank(); ++i) y = b.slice(y, 2 + i, starts[i], sizes[i]);
  return y;
}

}  // namespace kiln
