#pragma once

#include <functional>
#include <optional>

#include "ops/builder.h"

// Questions that several families of rules ask of a graph.
namespace kiln::rules {

bool computes(const Node& node, Fn fn);
bool is_elementwise(const Node& node);  // a Pointwise, or a conversion of each element

// The node that computes `x` with `fn`, if `x` has exactly that many uses.
const Node* made_with(Value x, Fn fn, size_t uses);
// Whether `x` is a reduction over the last axis, and has one use.
bool reduces_rows(Value x, Reduction reduction);

// The value of a constant whose elements all have the same bits.
std::optional<double> uniform_value(Value value);

// An operand and a constant, as in x + c.
struct WithConstant {
  Value operand;
  Value constant;
};
std::optional<WithConstant> with_constant(const Node& node, Fn fn);
// The same for the node that made `value`, if that has only one use.
std::optional<WithConstant> sole_use_with_constant(Value value, Fn fn);

// An operand that is multiplied or divided by an ordinary number.
struct Scaled {
  Value operand;
  double factor;
};
std::optional<Scaled> as_scaled(Value x);

// Whether broadcasting `shape` against `other`, as Pointwise does, leaves it as large as it is.
bool spans(const Shape& shape, const Shape& other);
// Whether two operands combine to no more elements than one of them has.
bool one_spans_other(Value a, Value b);

// Whether a transposition leaves the elements in their order, as it moves only axes of size 1.
bool keeps_order(const Shape& shape, const Axes& permutation);

// Searches outward from `start` for a node that passes `is_goal`. `neighbours` lists where to go
// from a node. It gives up after a few dozen nodes, which keeps a pass linear.
using Nodes = std::vector<Node*>;
bool is_near(Node& start, const std::function<Nodes(const Node&)>& neighbours,
             const std::function<bool(const Node&)>& is_goal);
Nodes some_users(const Node& node);  // of its first result: as many as is_near() can visit

// These add a node as it is, for operands that are known to fit.
Value compute(Builder& b, Fn fn, const Values& operands);
Value reshaped(Builder& b, Value x, const Shape& shape);
Value scalar_like(Builder& b, Value x, double value);  // of x's dtype and rank

}  // namespace kiln::rules
