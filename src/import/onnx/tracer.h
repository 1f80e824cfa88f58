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
  struct Trace {
    Trace(const Tracer& tracer, Guards given);

    void define(const std::string& name, const Item& item);
    void import(const proto::Node& node);

    Graph graph;
    Guards guards;
    Builder b{graph, guards};
    Scope scope;
    std::set<std::string, std::less<>> known;  // the scope borrows these names, and the nodes'
  };

  proto::Model model_;  // with no nodes
  CustomOperators no_custom_operators_;
  std::list<proto::Node> nodes_;
  Trace usual_;   // assumes what a compilation would, and so knows more
  Trace strict_;  // assumes nothing, so its faults are certain
};

}  // namespace kiln::onnx
