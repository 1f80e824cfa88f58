#pragma once

#include "targets/gpu/kernels/expression.h"

// Windows that slide over each channel alone. A thread takes a few channels of a few pixels in a
// row.
namespace kiln::gpu {

void emit_pool(Kernel& k, const Pool& pool, const View& x, Value result, const Fusion& fusion);
void emit_depthwise(Kernel& k, const Window& window, const View& x, const View& weights,
                    Value result, const Fusion& fusion);

// Where one tap of a window lies along spatial axis `axis`, and whether that is inside `x`.
// `start` is the output position times the stride.
std::pair<Term, Term> locate_tap(Kernel& k, const Window& window, const View& x, int axis,
                                 const Term& start, const Term& distance);

Axes spatial_axes(int rank);  // of [batch, channels, spatial...]

}  // namespace kiln::gpu
