#pragma once

#include <list>
#include <set>

#include "import/onnx/lower.h"

namespace kiln::onnx {

// Imports a graph while it is being written, to find each node's faults and the types of its
// results. A value is unknown if only a run or a custom operator can tell, or if it needs one that
// is.
class Tracer {
 public:
  explicit Tracer(proto::Opsets opsets);

  void add_input(const std::string& name, DType dtype, const Guards::DeclaredShape& shape);
  void add_constant(const StoredTensor& constant);
  void add_node(proto::Node node);  // throws if no input could make it work

  std::optional<Type> type_of(std::string_view name);  // of a tensor that is known

 private:
  void define(const std::string& name, const Item& item);

  proto::Model model_;  // with no nodes
  CustomOperators no_custom_operators_;
  Graph graph_;
  Guards guards_;
  Builder b_{graph_, guards_};
  Scope scope_;
  std::set<std::string, std::less<>> known_;  // the scope borrows these names, and the nodes'
  std::list<proto::Node> nodes_;
};

}  // namespace kiln::onnx
