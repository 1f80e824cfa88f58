#pragma once

#include <set>
#include <span>
#include <vector>

#include "import/tf/proto.h"

namespace kiln::tf {

// The inputs whose values matter. What only goes into a message is not computed.
std::span<const proto::Endpoint> inputs_read_by(const proto::Node& node);

// The nodes that must run before `node`, once `given` have values.
std::vector<int> predecessors(const proto::Node& node, const std::set<proto::Endpoint>& given);

// The nodes that `wanted` need once `given` have values, control inputs included. Each comes after
// those that it depends on, except that a loop's Merge comes before its NextIteration. Throws for
// any other cycle.
std::vector<int> schedule(const proto::Graph& graph, const proto::Endpoints& wanted,
                          const proto::Endpoints& given);
std::vector<int> schedule(const proto::Function& function);  // with its effects

// The functions that a node calls.
std::vector<std::string_view> callees(const proto::Node& node);

}  // namespace kiln::tf
