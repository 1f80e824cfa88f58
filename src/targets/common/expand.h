#pragma once

#include "passes/group.h"

namespace kiln {

// Rewrites a simplified graph into the primitives that have kernels.
void expand(Graph& graph);

// How those primitives share kernels.
Role usual_role(const Node& node);

}  // namespace kiln
