#pragma once

#include "ir/graph.h"

namespace kiln {

// Sets Conv::is_direct on each convolution whose result reaches a comparison, or another step
// function, before it reaches the next product. A model may count on a tie there, as in
// conv(mask, ones) == 9 or x == max_pool(x), and a last bit then decides the answer.
void keep_compared_sums_direct(Graph& graph);

}  // namespace kiln
