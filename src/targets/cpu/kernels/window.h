#pragma once

#include "ops/window.h"
#include "targets/cpu/kernels/expression.h"

// Windows that keep their channels apart. The channels of `x` are contiguous.
namespace kiln::cpu {

void emit_pool(Kernel& k, const Pool& pool, const View& x, Value result, const Fusion& fusion);

// f32 holds every sum of so many products of codes.
inline constexpr int64_t kMostDepthwiseCodes = (1 << 24) / (255 * 255);

// A convolution with one input and one output channel in each group. The weights' first axis is
// contiguous. If `x` holds codes, the weights are constant and centred.
void emit_depthwise(Kernel& k, const Window& window, const View& x, const View& weights,
                    Value result, const Fusion& fusion);

}  // namespace kiln::cpu
