#pragma once

#include "ir/graph.h"

namespace kiln {

// A small matmul of very long sums, such as a Gram matrix, has too few tiles to share out, and its
// packed operand fits no cache. This cuts the depth into a batch of products, and adds those.
void split_depth(Graph& graph);

}  // namespace kiln
