#pragma once

#include <list>

#include "api/c_handles.h"
#include "graphkiln/c_graph.h"

namespace graphkiln::c {

// A type as C sees it. It stays where it is made, since it points into itself.
class TypeView {
 public:
  explicit TypeView(TensorType type);
  TypeView(const TypeView&) = delete;
  TypeView& operator=(const TypeView&) = delete;

  const graphkiln_tensor_type& get() const { return view_; }

 private:
  TensorType type_;
  std::vector<graphkiln_dim> shape_;
  graphkiln_tensor_type view_;
};

TensorType to_type(const graphkiln_tensor_type& type);

}  // namespace graphkiln::c

struct graphkiln_attributes {
  explicit graphkiln_attributes(const graphkiln::Attributes& given = {});
  void set(const std::string& name, const graphkiln::Attribute& value);

  graphkiln::Attributes attributes;
  std::map<std::string, graphkiln_value> tensors;  // handles for those among them
};

struct graphkiln_graph_value {
  explicit graphkiln_graph_value(graphkiln::GraphValue content);

  graphkiln::GraphValue value;
  std::optional<graphkiln::c::TypeView> type;
};

struct graphkiln_graph {
  const graphkiln_graph_value* keep(const graphkiln::GraphValue& value) {
    return value ? &values.emplace_back(value) : nullptr;
  }

  graphkiln::Graph graph;
  std::list<graphkiln_graph_value> values;
};
