#pragma once

#include "ir/graph.h"

namespace kiln {

// Spells Quantize, Dequantize and Resize in the primitives that have kernels. Anchors get elements
// of 32 bits or more, except for max pools of bytes if the target `pools_bytes`.
void expand_to_kernels(Graph& graph, bool pools_bytes);

}  // namespace kiln
