#pragma once

#include <unordered_map>

#include "import/onnx/schedule.h"
#include "ops/builder.h"

namespace kiln::onnx {

// Throws one Error that lists every operator without an importer, in `nodes` and their subgraphs.
void check_operators(const std::vector<const proto::Node*>& nodes, const proto::Opsets& opsets);

// The values of one graph by name, while its nodes are imported.
class Scope {
 public:
  Scope(const proto::Graph& graph, const proto::Opsets& opsets, Builder& b);

  // The first definition stands, so that a cut hides the node or initializer that it replaces.
  void define(std::string_view name, Value value);
  Value value(std::string_view name);

  // Imports a node that check_operators() has passed, and whose inputs are defined.
  void import(const proto::Node& node);

 private:
  void define_results(const proto::Node& node, const Values& results);

  const proto::Opsets& opsets_;
  Builder& b_;
  std::unordered_map<std::string_view, const proto::StoredTensor*> initializers_;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace kiln::onnx
