#pragma once

#include "import/tf/proto.h"

namespace kiln::tf {

// Bounds the recursion of everything that walks functions.
inline constexpr int kMaxNesting = 64;

// Throws unless `nodes` of the main graph, and the functions that they call, can all be imported.
// All unsupported operators are reported at once.
void check_operators(const proto::Model& model, const std::vector<int>& nodes);

}  // namespace kiln::tf
