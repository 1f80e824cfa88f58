#pragma once

#include "targets/gpu/kernels/expression.h"

namespace kiln::gpu {

// A fusion with reductions over one set of axes: a mean, a softmax, a norm. A team of threads
// shares each row, and passes over it once for each reduction. `order` is that of the axes in
// memory.
void emit_reduction(Kernel& k, const Fusion& fusion, const Axes& order);

}  // namespace kiln::gpu
