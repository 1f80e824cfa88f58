#pragma once

#include "ops/indexing.h"
#include "ops/scan.h"
#include "targets/gpu/source/kernel.h"

// Primitives whose elements must be visited in order along some axes. A thread takes each line.
namespace kiln::gpu {

void emit_scan(Kernel& k, const Scan& op, const View& x, const View& result);
void emit_scatter(Kernel& k, const Scatter& op, const View& result, const View& updates,
                  const std::vector<View>& indices);

}  // namespace kiln::gpu
