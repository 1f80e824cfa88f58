#pragma once

#include "ir/graph.h"

namespace kiln {

// Makes an RMS norm that only a BlockMatMul reads a part of that.
void absorb_norms(Graph& graph);

// Takes the rounding of its rows out of each BlockMatMul, for a target that multiplies in floats.
void round_rows_first(Graph& graph);

}  // namespace kiln
