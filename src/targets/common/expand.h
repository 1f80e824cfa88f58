#pragma once

#include "passes/group.h"
#include "passes/rewrite.h"

namespace kiln {

// Rewrites a simplified graph into the primitives that have kernels. The target's `own` rules see
// it with all floats at least f32, and with Quantize and Dequantize still whole.
void expand(Graph& graph, const Rules& own = {});

// How those primitives share kernels.
Role usual_role(const Node& node);

}  // namespace kiln
