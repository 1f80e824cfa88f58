#pragma once

#include "ir/graph.h"

namespace kiln {

// How a node can share a kernel with others.
enum class Role : uint8_t {
  Alone,      // it cannot
  Anchor,     // starts a kernel, reads its inputs from memory, and takes pointwise nodes after it
  Pointwise,  // joins any kernel of its shape
  Prologue,   // like Pointwise, but always joins its one user, which it directly precedes
  Lookup,     // like Pointwise, but reads its first input from memory, and joins no anchor
  Reduction,  // shares a kernel with pointwise nodes, and with reductions over the same axes
};

struct GroupingRules {
  std::function<Role(const Node&)> role;
  size_t max_nodes;                   // in one kernel
  std::optional<size_t> max_tensors;  // that one kernel reads or writes
};

// Puts every node that has a role into a Fused node, in regions too.
void group(Graph& graph, const GroupingRules& rules);

}  // namespace kiln
