#pragma once

#include "ops/constant.h"
#include "targets/gpu/kernels/expression.h"

namespace kiln::gpu {

// A fusion of pointwise ops and gathers. Threads follow the axes in `order`, outermost first.
void emit_pointwise(Kernel& k, const Fusion& fusion, const Axes& order);

void emit_sizes(Kernel& k, const DimTensor& op, const View& result);

}  // namespace kiln::gpu
