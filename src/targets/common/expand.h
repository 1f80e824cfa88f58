#pragma once

#include "passes/group.h"

namespace kiln {

// Rewrites a simplified graph into the primitives that have kernels. The target's `own` pass sees
// it with all floats at least f32, and with Quantize and Dequantize still whole. Anchors get
// elements of 32 bits or more, except for max pools of 8-bit codes if the target `pools_codes`.
void expand(Graph& graph, void (*own)(Graph&) = nullptr, bool pools_codes = false);

// How those primitives share kernels.
Role usual_role(const Node& node);

}  // namespace kiln
