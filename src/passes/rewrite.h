#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "ops/builder.h"

namespace kiln {

// Reads the graph, and returns a replacement for the single result of `node`, or else a null Value.
// The replacement has the result's dtype and rank, and sizes that agree with it at run time. Where
// they are spelled differently, it is reshaped to the old spelling, so users keep their types.
using Rule = std::function<Value(Node& node, Builder& b)>;
using Rules = std::vector<Rule>;

// Applies the first rule that fits, to each node that has one result and no effect, until none
// fits anywhere, in regions too. On the way it folds constants, merges repeated nodes and removes
// dead ones, so a rule can trust use counts. A replacement inherits the origins of the nodes that
// die with the result, and the result's name.
//
// It returns the number of applications. It stops at a generous multiple of the graph's size, so it
// ends even if rules undo each other, and where a RewriteLog says so.
int64_t apply_rules(Graph& graph, const Rules& rules);

// Whether any node passes `test`, in regions too.
bool contains(const Graph& graph, const std::function<bool(const Node&)>& test);

// Removes the nodes on which no output and no effect depends, in regions too.
void remove_dead_nodes(Graph& graph);

}  // namespace kiln
