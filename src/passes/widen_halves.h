#pragma once

#include "ir/graph.h"

namespace kiln {

// Moves all arithmetic on F16 and BF16 to F32, in regions too, and simplifies what it changed.
// Constants that it reads are converted now. A value is rounded to 16 bits only where a Cast
// insists, or where something needs it in that form, as an output does. What is only moved, such as
// an embedding table, stays narrow until it is computed with.
void widen_halves(Graph& graph);

}  // namespace kiln
