#pragma once

#include <unordered_map>

#include "import/common/variants.h"
#include "import/onnx/item.h"
#include "import/onnx/onnx.h"
#include "import/onnx/schedule.h"
#include "ops/builder.h"
#include "ops/random_stream.h"

namespace kiln::onnx {

// The nodes of a graph may have the same name, but not the same outputs.
std::string unique_name(const proto::Node& node);

// The values of one graph, or of one call of a function, by name, while its nodes are imported.
class Scope {
 public:
  // Of the main graph.
  Scope(const proto::Model& model, const CustomOperators& custom, Builder& b, RandomStreams streams,
        Freedom freedom);

  const RandomStreams& streams() const { return streams_; }
  Freedom freedom() const { return freedom_; }

  // The first definition stands, so that a cut hides the node or initializer that it replaces.
  void define(std::string_view name, const Item& item);
  Item item(std::string_view name);

  // Imports a node whose inputs are defined.
  void import(const proto::Node& node);

  // Builds a subgraph of the node that is being imported: see Node::lower.
  Items lower(const proto::Graph& body, Builder& b, const Items& arguments,
              const RandomStreams& streams);

 private:
  struct Call {
    const proto::Function& function;
    const proto::Node& node;  // without references
    Scope& caller;
  };

  // `call` is that of the innermost function whose text holds `graph`, if any.
  Scope(const Scope& parent, const proto::Graph& graph, Builder& b, RandomStreams streams,
        const Call* call, Scope* outer);

  void list_initializers();

  const proto::Opsets& opsets() const;
  proto::Node without_references(const proto::Node& node) const;
  Scope& home_of(const proto::Graph& body);

  bool is_inside_call_of(const proto::Node& node) const;
  Items apply(const proto::Node& node);
  Items call(const proto::Function& function, const proto::Node& node, Items arguments);
  Items build(const Items& arguments, const Names& outputs);
  void define_results(const proto::Node& node, const Items& results);

  const proto::Model& model_;
  const CustomOperators& custom_;
  const proto::Graph& graph_;
  Builder& b_;
  RandomStreams streams_;
  Freedom freedom_;
  const Call* call_ = nullptr;
  Scope* outer_ = nullptr;  // whose names this one sees
  int depth_ = 0;
  Origin origin_;  // of the node that is being imported
  std::unordered_map<std::string_view, const StoredTensor*> initializers_;
  std::unordered_map<std::string_view, Item> items_;
};

}  // namespace kiln::onnx
