#pragma once

#include <cstdint>
#include <limits>

#include "ir/graph.h"

namespace kiln {

// Applies the rewrites that hold for every target, in regions too, and removes dead and repeated
// nodes. It stops after `limit` rewrites, so that a fault can be bisected, and returns their
// number.
int64_t simplify(Graph& graph, int64_t limit = std::numeric_limits<int64_t>::max());

}  // namespace kiln
