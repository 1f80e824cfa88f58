// A view between a convolution or matrix product and the pointwise operations on its result keeps a
// target from fusing them. These rules move it down, where it often meets its inverse.

#include <algorithm>

#include "ops/constant.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/rules/match.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

// A view with more users stays, which bounds the work of looking at them.
constexpr size_t kMaxUsers = 8;
// How large a constant may grow to fit the shape in front of a reshape.
constexpr int64_t kMaxExpandedElements = 1 << 12;

bool is_constant(Value value) { return constant_of(value) != nullptr; }
bool is_scalar(Value value) { return element_count(value.shape()) == 1; }
Value source_of(Value view) { return view.node()->input(0); }

bool is_view(const Node& node) {
  return node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr;
}

Nodes makers_of_inputs(const Node& node) {
  Nodes makers;
  for (const Value input : node.inputs()) {
    if (input.node() != nullptr && !is_constant(input)) makers.push_back(input.node());
  }
  return makers;
}

// Whether only views and elementwise operations lie between `view` and a product.
bool follows_product(Value view) {
  const auto upward = [](const Node& node) {
    return is_view(node) || is_elementwise(node) ? makers_of_inputs(node) : Nodes();
  };
  return is_near(*view.node(), upward, [](const Node& node) {
    return node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr;
  });
}

// Whether a target could fuse an elementwise operation with what lies in front of `view`.
bool follows_computation(Value view) {
  const auto upward = [](const Node& node) {
    return is_view(node) ? makers_of_inputs(node) : Nodes();
  };
  return is_near(*view.node(), upward, [](const Node& node) {
    return is_elementwise(node) || node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr ||
           node.as<Pool>() != nullptr || node.as<Reduce>() != nullptr;
  });
}

// Whether an elementwise operation that is connected to `node` by others of its kind passes `test`.
bool in_chain_with(Node& node, bool (*test)(const Node&)) {
  const auto around = [](const Node& from) {
    Nodes nodes = makers_of_inputs(from);
    for (Node* user : some_users(from)) nodes.push_back(user);
    std::erase_if(nodes, [](const Node* other) { return !is_elementwise(*other); });
    return nodes;
  };
  return is_near(node, around, test);
}

bool has_reduce(const Nodes& nodes) {
  return std::any_of(nodes.begin(), nodes.end(),
                     [](const Node* node) { return node->as<Reduce>() != nullptr; });
}
bool reads_reduce(const Node& node) { return has_reduce(makers_of_inputs(node)); }
bool feeds_reduce(const Node& node) { return has_reduce(some_users(node)); }

// A softmax or a norm is one kernel only while all of it has one shape. So a view enters such a
// chain only where that hands an operation over to a product.
bool would_split_reduction(Node& node, Value view) {
  if (!is_elementwise(node)) return false;
  const auto is_in_norm = [](Node* user) {
    return is_elementwise(*user) && in_chain_with(*user, reads_reduce);
  };
  if (std::any_of(view.users().begin(), view.users().end(), is_in_norm)) {
    const auto varying = std::count_if(node.inputs().begin(), node.inputs().end(),
                                       [](Value input) { return !is_constant(input); });
    return varying > 1 || view.use_count() > 1 || !follows_product(view);
  }
  return in_chain_with(node, feeds_reduce) && !follows_product(view);
}

// Whether `view` can be expected to move below all of its users, so that views do not multiply.
bool can_leave(Value view, bool (*lets_pass)(const Node&)) {
  const Nodes& users = view.users();
  if (view.is_output() || is_constant(source_of(view))) return false;
  return users.size() <= kMaxUsers &&
         std::all_of(users.begin(), users.end(),
                     [&](const Node* user) { return lets_pass(*user); });
}

bool commutes_with_transpose(const Node& node) {
  return is_elementwise(node) || node.as<Pad>() != nullptr || node.as<Concat>() != nullptr;
}

// Another transpose merges with it, and a reduction reads through it.
bool lets_transpose_pass(const Node& node) {
  return commutes_with_transpose(node) || node.as<Transpose>() != nullptr ||
         node.as<Reduce>() != nullptr;
}

// The node's op for operands whose axes are in the order `back`.
Op with_axes_moved(const Node& node, const Axes& back) {
  if (const auto* pad = node.as<Pad>()) {
    return Pad{permuted(pad->before, back), permuted(pad->after, back)};
  }
  if (const auto* concat = node.as<Concat>()) return Concat{inverse(back)[concat->axis]};
  return node.op();
}

Value sink_transpose(Node& node, Builder& b) {
  if (!commutes_with_transpose(node)) return {};
  Values operands = node.inputs();
  const auto end = node.as<Pad>() != nullptr ? operands.begin() + 1 : operands.end();  // no fill
  const auto view = std::find_if(operands.begin(), end, [](Value operand) {
    return operand.made_by<Transpose>() != nullptr && can_leave(operand, lets_transpose_pass);
  });
  if (view == end) return {};

  const Axes& permutation = view->made_by<Transpose>()->permutation;
  const Axes back = inverse(permutation);
  const auto is_alike = [&](Value operand) {
    const auto* transpose = operand.made_by<Transpose>();
    return transpose != nullptr && transpose->permutation == permutation;
  };
  const auto moves_freely = [&](Value operand) {
    return is_alike(operand) || is_constant(operand) || keeps_order(operand.shape(), back);
  };
  // Nothing fuses with a concatenation, so passing one pays only where transposes become fewer.
  if (node.as<Concat>() != nullptr && std::count_if(operands.begin(), end, is_alike) < 2) return {};
  if (!std::all_of(operands.begin(), end, moves_freely) || would_split_reduction(node, *view)) {
    return {};
  }
  std::transform(operands.begin(), end, operands.begin(), [&](Value operand) {
    return is_alike(operand) ? source_of(operand) : b.transpose(operand, back);
  });
  return b.transpose(b.add(with_axes_moved(node, back), operands), permutation);
}

Shape axes_between(const Shape& shape, size_t begin, size_t end) {
  return {shape.begin() + static_cast<ptrdiff_t>(begin),
          shape.begin() + static_cast<ptrdiff_t>(end)};
}

// `shape` with size 1 outside the axes from `begin` to `end`.
Shape ones_outside(const Shape& shape, size_t begin, size_t end) {
  Shape result(shape.size(), 1);
  for (size_t axis = begin; axis < end; ++axis) result[axis] = shape[axis];
  return result;
}

// How a constant operand moves in front of a reshape: it is broadcast, and then reshaped.
struct Refit {
  Shape expanded;
  Shape moved;
};

// Finds the fewest neighbouring axes of `to` that hold all of the constant's, and that the reshape
// makes from whole axes of `from`.
std::optional<Refit> refit(const Shape& constant, const Shape& from, const Shape& to) {
  const auto varies = [](const Dim& size) { return size != 1; };
  const size_t first = std::find_if(constant.begin(), constant.end(), varies) - constant.begin();
  const size_t last = constant.rend() - std::find_if(constant.rbegin(), constant.rend(), varies);
  if (first >= last) return Refit{constant, Shape(from.size(), 1)};

  struct Cut {
    size_t from, to;
  };
  Cut begin{0, 0};
  Cut end{from.size(), to.size()};
  for (size_t i = 0; i <= from.size(); ++i) {
    const Dim count = element_count(axes_between(from, 0, i));
    for (size_t j = 0; j <= to.size(); ++j) {
      if (count != element_count(axes_between(to, 0, j))) continue;
      if (j <= first) begin = {i, j};
      if (j >= last && j < end.to) end = {i, j};
    }
  }
  Refit result{ones_outside(to, begin.to, end.to), ones_outside(from, begin.from, end.from)};
  if (!is_static(result.expanded) || !is_static(result.moved)) return std::nullopt;
  const int64_t count = element_count(result.expanded).constant();
  if (count == 0 || count != element_count(result.moved)) return std::nullopt;
  if (result.expanded != constant && count > kMaxExpandedElements) return std::nullopt;
  return result;
}

Value sink_reshape(Node& node, Builder& b) {
  if (!is_elementwise(node)) return {};
  const Shape& to = node.output().shape();
  const auto view = std::find_if(node.inputs().begin(), node.inputs().end(), [&](Value operand) {
    return operand.made_by<Reshape>() != nullptr && operand.shape() == to &&
           can_leave(operand, is_elementwise);
  });
  if (view == node.inputs().end() || !follows_computation(*view)) return {};

  const Shape& from = source_of(*view).shape();
  const auto is_alike = [&](Value operand) {
    return operand.made_by<Reshape>() != nullptr && operand.shape() == to &&
           source_of(operand).shape() == from;
  };
  std::vector<Refit> refits;
  for (const Value operand : node.inputs()) {
    if (is_alike(operand)) continue;
    // Between two scalars, the reshape would only pass from one to the other.
    if (!is_constant(operand) && (!is_scalar(operand) || is_scalar(*view))) return {};
    const auto fit = refit(operand.shape(), from, to);
    if (!fit) return {};
    refits.push_back(*fit);
  }
  if (would_split_reduction(node, *view)) return {};

  Values operands;
  auto fit = refits.begin();
  for (const Value operand : node.inputs()) {
    if (is_alike(operand)) {
      operands.push_back(source_of(operand));
    } else {
      operands.push_back(reshaped(b, b.broadcast(operand, fit->expanded), fit->moved));
      ++fit;
    }
  }
  return reshaped(b, b.add(node.op(), operands), to);
}

}  // namespace

Rules sinking() { return {sink_transpose, sink_reshape}; }

}  // namespace kiln::rules
