#pragma once

#include "ops/window.h"
#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {

// The side of the Winograd tile that is expected to beat direct convolution by most, if any does.
std::optional<int> choose_winograd(const Kernel& k, const Conv& conv, const View& weights,
                                   Value result, const Fusion& fusion);

// The channels of `x` are contiguous.
void emit_winograd(Kernel& k, int side, const Window& window, const View& x, const View& weights,
                   Value result, const Fusion& fusion);

}  // namespace kiln::cpu
