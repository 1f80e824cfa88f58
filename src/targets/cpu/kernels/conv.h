#pragma once

#include "ops/window.h"
#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {

// A convolution as a matrix product with a row for each pixel. The channels of `x` are contiguous.
void emit_conv(Kernel& k, const Conv& conv, const View& x, const View& weights, Value result,
               const Fusion& fusion);

// The batch axis and the spatial axes.
Axes pixel_axes(int rank);

}  // namespace kiln::cpu
