#pragma once

#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {

// A fusion of pointwise ops, gathers, and any number of reductions over one set of axes: a copy,
// an activation, a resize, a softmax, a norm. It walks the axes in `order`, outermost first, and
// makes one pass over each row for each reduction that waits for another.
void emit_loops(Kernel& k, const Fusion& fusion, const Axes& order);

}  // namespace kiln::cpu
