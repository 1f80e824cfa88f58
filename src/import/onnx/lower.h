#pragma once

#include <unordered_map>

#include "import/onnx/item.h"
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
  void define(std::string_view name, const Item& item);
  Item item(std::string_view name);

  // Imports a node that check_operators() has passed, and whose inputs are defined.
  void import(const proto::Node& node);

  // Builds a subgraph of the node that is being imported: see Node::lower.
  Items lower(const proto::Graph& body, Builder& b, const Items& arguments);

 private:
  void define_results(const proto::Node& node, const Items& results);

  const proto::Opsets& opsets_;
  Builder& b_;
  Scope* outer_ = nullptr;
  Origin origin_;  // of the node that is being imported
  std::unordered_map<std::string_view, const proto::StoredTensor*> initializers_;
  std::unordered_map<std::string_view, Item> items_;
};

}  // namespace kiln::onnx
