#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "ir/op.h"

namespace kiln {

class Graph;
class Node;

// A node of the source model.
struct SourceNode {
  std::string name;  // head/cut
  std::string kind;  // Split, opset 11
};

// The source nodes that a node stands for, for errors and profiles.
using Origin = std::vector<std::shared_ptr<const SourceNode>>;

void merge_into(Origin& origin, const Origin& more);
std::string to_string(const Origin& origin);  // node "head/cut" (Split, opset 11)

// A result of a node, or a parameter of a graph. A cheap handle, which may be null.
class Value {
 public:
  struct Definition {
    Type type;
    Graph* graph;
    Node* node;  // null for a parameter
    int index;   // among the node's results or the graph's parameters
    std::string name;
    std::vector<Node*> users;         // once for each use, in no particular order
    std::vector<size_t> user_inputs;  // which input of each user it is
    int output_uses = 0;
  };

  Value() = default;
  explicit Value(Definition* definition) : definition_(definition) {}
  explicit operator bool() const { return definition_ != nullptr; }
  friend bool operator==(Value, Value) = default;

  const Type& type() const { return definition_->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  const Dim& dim(int axis) const { return shape()[axis]; }
  int rank() const { return type().rank(); }

  Graph& graph() const { return *definition_->graph; }
  Node* node() const { return definition_->node; }
  int index() const { return definition_->index; }
  const std::vector<Node*>& users() const { return definition_->users; }
  bool is_output() const { return definition_->output_uses > 0; }
  size_t use_count() const { return users().size() + definition_->output_uses; }

  // The source model's name for it, if any.
  const std::string& name() const { return definition_->name; }
  void set_name(std::string name) const { definition_->name = std::move(name); }

  // The op that made it, if that is a T.
  template <class T>
  const T* made_by() const;

 private:
  friend class Graph;
  friend struct std::hash<Value>;

  Definition* definition_ = nullptr;
};

using Values = std::vector<Value>;

// A region sees nothing of the graph around it but its parameters and the symbols.
using Regions = std::vector<std::unique_ptr<Graph>>;

class Node {
 public:
  Node(Op op, Values inputs, Regions regions, Origin origin);

  const Op& op() const { return op_; }
  template <class T>
  const T* as() const {
    return op_.as<T>();
  }

  const Values& inputs() const { return inputs_; }
  Value input(size_t index) const { return inputs_[index]; }
  const Values& outputs() const { return outputs_; }
  Value output(size_t index = 0) const { return outputs_[index]; }
  const Regions& regions() const { return regions_; }

  const Origin& origin() const { return origin_; }
  Origin& origin() { return origin_; }

 private:
  friend class Graph;

  Op op_;
  Values inputs_;
  std::vector<size_t> places_among_users_;  // for each input, so that a use ends in constant time
  Values outputs_;
  Regions regions_;
  Origin origin_;
  std::list<Value::Definition> definitions_;
  std::list<Node>::iterator place_;
};

// Nodes in an order in which they can run. Nodes and values stay put until they are erased.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value add_parameter(Type type, std::string name = {});
  const Values& parameters() const { return parameters_; }

  void set_outputs(Values outputs);
  const Values& outputs() const { return outputs_; }

  // Applies the op's type rule, and puts the node in front of `before`, or else at the end.
  Node& insert(Node* before, Op op, Values inputs, Origin origin, Regions regions = {});
  void set_input(Node& node, size_t index, Value value);
  void replace_uses(Value old_value, Value new_value);
  void erase(Node& node);  // its results must be unused

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }

 private:
  static void begin_use(Node& node, size_t index);
  static void end_use(Node& node, size_t index);

  std::list<Value::Definition> definitions_;
  Values parameters_;
  Values outputs_;
  std::list<Node> nodes_;
};

Types types_of(const Values& values);

template <class T>
const T* Value::made_by() const {
  return node() != nullptr ? node()->as<T>() : nullptr;
}

}  // namespace kiln

template <>
struct std::hash<kiln::Value> {
  size_t operator()(kiln::Value value) const noexcept {
    return std::hash<const void*>()(value.definition_);
  }
};
