#include "compose/convolution.h"

#include "compose/blocks.h"
#include "compose/expr.h"
#include "compose/shapes.h"

// With stride s, elements p, p + s, p + 2s, ... of a transposed convolution meet only taps p, p +
// s,
// ... of the window. So each such phase is an ordinary convolution of the input as it stands, and
// one Conv works them all out, as channels ordered [group, phases..., channel].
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

Value phase_weights(Builder& b, Value weights, const Window& window, int64_t groups) {
  const Dim inputs = floor_div(weights.dim(0), groups);
  Shape split = {groups, inputs, weights.dim(1)};  // and [taps, phases] for each spatial axis
  Shape result = {groups * weights.dim(1) * element_count(window.stride), inputs};
  Axes order = {0};
  Axes tap_axes;
  for (int i = 0; i < window.rank(); ++i) {
    if (window.stride[i] > 1) weights = spread_taps(b, weights, window, i);
    split.insert(split.end(), {taps_per_phase(window, i), window.stride[i]});
    result.emplace_back(taps_per_phase(window, i));
    tap_axes.push_back(3 + 2 * i);
    order.push_back(4 + 2 * i);
  }
  order.insert(order.end(), {2, 1});
  order.insert(order.end(), tap_axes.begin(), tap_axes.end());

  weights = b.reshape(weights, split);
  for (const int axis : tap_axes)
    weights = b.slice(weights, axis, split[axis] - 1, split[axis], -1);
  return b.reshape(b.transpose(weights, order), result);
}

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

  Value y = b.conv(x, phase_weights(b, weights, window, groups), phased, groups);
  if (bias) y = Expr(b, y) + phase_bias(b, bias, window, groups);
  if (phased.stride != window.stride) y = depth_to_space(b, y, window.stride, groups);
  for (int i = 0; i < window.rank(); ++i) y = b.slice(y, 2 + i, starts[i], sizes[i]);
  return y;
}

}  // namespace kiln
