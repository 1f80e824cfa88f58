#pragma once

#include "ops/builder.h"

// Relatives of Conv, for tensors laid out as [batch, channels, spatial...].
namespace kiln {

// The size of a transposed convolution's result on spatial axis `axis`, before any cropping.
Dim spread_size(const Window& window, int axis, const Dim& input_size);

// Sets the padding at the end, so that conv_transpose() makes `result` of `input`.
Window cropped_to(Window window, const Shape& input, const Shape& result);

// The transpose of the Conv with this window: each input element adds the window, times itself, to
// the result. The padding crops that result, and here may be negative, to extend it.
// `weights` is [channels, output channels / groups, window size...]. `bias`, a vector, may be null.
Value conv_transpose(Builder& b, Value x, Value weights, Value bias, const Window& window,
                     int64_t groups);

}  // namespace kiln
