#pragma once

#include "ir/graph.h"

namespace kiln {

// Replaces what spells an Attention by one, in regions too, if d and e are fixed and at most
// `widest`.
void recognise_attention(Graph& graph, int64_t widest);

}  // namespace kiln
