#pragma once

#include "base/error.h"
#include "compose/shapes.h"

// What the building of branches and of loops shares.
namespace kiln {

// A region while it is being built.
struct Region {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Builder b;

  explicit Region(Builder& outer) : b(*graph, outer) {}

  void set_outputs(Values values) {
    for (Value& value : values) value = b.capture(value);
    graph->set_outputs(std::move(values));
  }
  const Values& outputs() const { return graph->outputs(); }

  // Hands the graph over, and appends what it captured to the inputs of its node.
  void finish(Regions& regions, Values& inputs) {
    inputs.insert(inputs.end(), b.captures().begin(), b.captures().end());
    regions.push_back(std::move(graph));
  }
};

inline Value as_condition(Builder& b, Value x) {
  if (x.dtype() != DType::Bool) fail("a condition must be bool, not {}", name(x.dtype()));
  return as_scalar(b, x);
}

inline Dim add_symbol(Builder& b, Shape& symbols, std::string name) {
  return symbols.emplace_back(b.new_symbol(std::move(name)));
}

}  // namespace kiln
