#pragma once

#include "ops/indexing.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// Applies the updates to `result`, which holds a copy of the data. All the views lie in memory.
void emit_scatter(Kernel& k, const Scatter& op, const View& result, const View& updates,
                  const std::vector<View>& indices);

}  // namespace kiln::cpu
