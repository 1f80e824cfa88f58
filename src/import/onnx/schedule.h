#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "import/onnx/proto.h"

namespace kiln::onnx {

// Names borrowed from a model.
using Names = std::vector<std::string_view>;
using NameSet = std::unordered_set<std::string_view>;

// The part of a graph that some of its values need.
struct Schedule {
  // Each comes after those that it reads from. A graph that is already in order keeps it.
  std::vector<const proto::Node*> nodes;
  // What they read that is neither given nor made by a node: initializers, inputs, values of an
  // enclosing graph, and names that nothing defines.
  Names free_names;
};

// Throws for a cycle, or for a name that is defined twice.
Schedule schedule(const proto::Graph& graph, const Names& wanted, const NameSet& given = {});

Names names_of(const std::vector<proto::ValueInfo>& values);

// The names that a graph defines without a node.
NameSet inputs_and_initializers(const proto::Graph& graph);

// A node's inputs, and what its subgraphs read from the graphs around them.
Names names_read_by(const proto::Node& node);

}  // namespace kiln::onnx
