#pragma once

#include "ops/window.h"
#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {

struct Winograd {
  int side;                              // of a patch of outputs
  std::optional<Tensor> channel_shares;  // for a PatchGuard; integers are exact, and need none
};

// The form that is expected to beat direct convolution by most, if any does and is accurate.
std::optional<Winograd> choose_winograd(const Kernel& k, const Conv& conv, const View& weights,
                                        Value result, const Fusion& fusion);

// The channels of `x` are contiguous.
void emit_winograd(Kernel& k, const Winograd& winograd, const Window& window, const View& x,
                   const View& weights, Value result, const Fusion& fusion);

}  // namespace kiln::cpu
