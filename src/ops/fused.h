#pragma once

#include <optional>

#include "ir/graph.h"

namespace kiln {

// Nodes that run as one kernel. Its one region takes the node's inputs and gives its results.
struct Fused {
  Types results;
  std::optional<int> anchor;  // its place among the region's nodes

  static constexpr std::string_view kName = "fused";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

const Node* anchor_of(const Node& node);  // null unless it is a Fused that has one

}  // namespace kiln
