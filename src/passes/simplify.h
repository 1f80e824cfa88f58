#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace kiln {

// Applies the rewrites that hold for every target, in regions too, and removes dead and repeated
// nodes. It returns the number of rewrites.
int64_t simplify(Graph& graph);

}  // namespace kiln
