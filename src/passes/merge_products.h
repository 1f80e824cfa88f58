#pragma once

#include "ir/graph.h"

namespace kiln {

// Makes one wide matmul of those that multiply the same input by weights, add a bias at most, and
// are then only rearranged, as the queries, keys and values of attention are. It saves their
// launches.
void merge_products(Graph& graph);

}  // namespace kiln
