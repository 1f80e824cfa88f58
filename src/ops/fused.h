#pragma once

#include "ir/op.h"

namespace kiln {

// Nodes that run as one kernel. Its one region takes the node's inputs and gives its results.
struct Fused {
  Types results;

  static constexpr std::string_view kName = "fused";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
