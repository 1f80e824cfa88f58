#pragma once

#include "ir/graph.h"

namespace kiln {

// Throws unless every value and symbol is defined before its use, every type follows from its
// op's rule, and the lists of users are exact. It covers regions too.
void verify(const Graph& graph);

}  // namespace kiln
