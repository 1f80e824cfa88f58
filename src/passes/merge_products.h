#pragma once

#include "ir/graph.h"

namespace kiln {

// Makes one wide product of those that multiply the same input by weights, quantised or not, and
// add a bias at most. It does so where no pointwise work would have to leave their kernels, as for
// the queries, keys and values of attention, and for the two halves of a gated layer.
void merge_products(Graph& graph);

}  // namespace kiln
