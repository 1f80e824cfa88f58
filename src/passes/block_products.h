#pragma once

#include "ir/graph.h"

namespace kiln {

// Makes an RMS norm that only a BlockMatMul reads a part of that.
void absorb_norms(Graph& graph);

// Spells each BlockMatMul in floats, for a target that has no kernel for it.
void expand_block_products(Graph& graph);

}  // namespace kiln
