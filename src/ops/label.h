#pragma once

#include "ir/graph.h"
#include "ops/pointwise.h"

namespace kiln {

// What a node computes, in a word: "conv", or for a pointwise op its function, "tanh".
inline std::string_view label(const Node& node) {
  const auto* pointwise = node.as<Pointwise>();
  return pointwise != nullptr ? name(pointwise->fn) : node.op().name();
}

}  // namespace kiln
