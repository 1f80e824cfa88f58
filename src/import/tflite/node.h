#pragma once

#include "compose/expr.h"
#include "import/common/node.h"
#include "import/tf/item.h"
#include "import/tflite/schema.h"

namespace kiln::tflite {

using tf::Item;
using tf::Items;

class Scope;

// How an operator meets quantised tensors.
enum class Operands : uint8_t {
  Real,    // as f32. The passes make integer kernels of what lies between two conversions.
  Stored,  // as they are, since it only moves them
};

// An operator of a subgraph as its importer sees it.
class Node : public BasicNode<tf::proto::Node, Item> {
 public:
  Node(const schema::Operator& op, Items inputs, Items stored, Scope& scope)
      : BasicNode(op.node, std::move(inputs)), op_(op), stored_(std::move(stored)), scope_(scope) {}

  Scope& scope() const { return scope_; }

  Value input(size_t index) const { return item(index).tensor(); }
  Value optional_input(size_t index) const { return has_input(index) ? input(index) : Value(); }
  Value input_of_rank(size_t index, int rank) const;
  // An input as the file stores it, and as real numbers even if its integers are wide.
  Value stored(size_t index) const;
  Expr dequantized(Builder& b, size_t index) const;
  const schema::Tensor& declared_input(size_t index) const;
  const schema::Tensor& declared_output(size_t index) const;

  // Gives new real numbers to an input that is a variable, for the operators and runs that follow.
  void update(Builder& b, size_t index, Value real) const;

  bool flag(std::string_view name) const { return has(name) && attribute<bool>(name, "a flag"); }
  const Sizes& integers(std::string_view name) const {
    return attribute<tf::proto::List>(name, "a list").integers;
  }
  Expr activate(std::string_view option, const Expr& x) const;

  // The results of TensorFlow's operator `name`, with this node's options as its attributes.
  Items as_tensorflow(Builder& b, std::string_view name, const Items& inputs) const;

 private:
  int input_tensor(size_t index) const;

  const schema::Operator& op_;
  Items stored_;
  Scope& scope_;
};

}  // namespace kiln::tflite
