#include <algorithm>
#include <limits>

#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/movement.h"
#include "passes/rules/match.h"
#include "passes/rules/rounding.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

// An operand can stand for the result only if the others do not enlarge it.
Value if_whole(Value operand, const Node& node) {
  return spans(operand.shape(), node.output().shape()) ? operand : Value();
}

bool is_commutative(Fn fn) {
  switch (fn) {
    case Fn::Add:
    case Fn::Mul:
    case Fn::Min:
    case Fn::Max:
    case Fn::And:
    case Fn::Or:
    case Fn::Xor:
    case Fn::Equal: return true;
    default: return false;
  }
}

// Other rules then look for a constant in one place only.
Value put_constant_right(Node& node, Builder& b) {
  const auto* op = node.as<Pointwise>();
  if (op == nullptr || !is_commutative(op->fn)) return {};
  if (constant_of(node.input(0)) == nullptr || constant_of(node.input(1)) != nullptr) return {};
  return compute(b, op->fn, {node.input(1), node.input(0)});
}

std::optional<double> neutral_operand(Fn fn) {
  switch (fn) {
    case Fn::Add:
    case Fn::Sub: return 0;
    case Fn::Mul:
    case Fn::Div:
    case Fn::Pow: return 1;
    default: return std::nullopt;
  }
}

Value drop_neutral_operand(Node& node, Builder& /*b*/) {
  const auto* op = node.as<Pointwise>();
  if (op == nullptr) return {};
  const auto neutral = neutral_operand(op->fn);
  if (!neutral || uniform_value(node.input(1)) != neutral) return {};
  // -0 + 0 is 0.
  if (neutral == 0 && is_float(node.output().dtype()) && shows_sign_of_zero(node)) return {};
  return if_whole(node.input(0), node);
}

Value cancel_negations(Node& node, Builder& /*b*/) {
  for (const Fn fn : {Fn::Neg, Fn::Not}) {
    if (!computes(node, fn)) continue;
    const Node* inner = node.input(0).node();
    if (inner != nullptr && computes(*inner, fn)) return inner->input(0);
  }
  return {};
}

Value decide_select(Node& node, Builder& b) {
  if (!computes(node, Fn::Select)) return {};
  const auto condition = uniform_value(node.input(0));
  if (!condition && node.input(1) != node.input(2)) return {};
  const Value arm = node.input(condition == 0 ? 2 : 1);
  return if_whole(arm, node) ? arm : b.add(Broadcast{node.output().shape()}, {arm});
}

Value select_without_not(Node& node, Builder& b) {
  if (!computes(node, Fn::Select)) return {};
  const Node* condition = node.input(0).node();
  if (condition == nullptr || !computes(*condition, Fn::Not)) return {};
  return compute(b, Fn::Select, {condition->input(0), node.input(2), node.input(1)});
}

// Unlike sqrt, pow gives +0 for -0, and infinity for minus infinity.
Value power_of_one_half(Builder& b, Value x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value root = compute(b, Fn::Abs, {compute(b, Fn::Sqrt, {x})});
  const Value is_lowest = compute(b, Fn::Equal, {x, scalar_like(b, x, -kInfinity)});
  return compute(b, Fn::Select, {is_lowest, scalar_like(b, x, kInfinity), root});
}

Value expand_power(Node& node, Builder& b) {
  if (!computes(node, Fn::Pow) || !if_whole(node.input(0), node)) return {};
  const Value x = node.input(0);
  const auto exponent = uniform_value(node.input(1));
  if (exponent == 2) return compute(b, Fn::Mul, {x, x});
  if (exponent == 3) return compute(b, Fn::Mul, {compute(b, Fn::Mul, {x, x}), x});
  if (exponent == -1) return compute(b, Fn::Div, {scalar_like(b, x, 1), x});
  if (exponent == 0.5) return power_of_one_half(b, x);
  return {};
}

bool is_lossless(DType from, DType to) {
  if (from == to) return true;
  if (is_float(to) && is_storage_only(to)) return false;  // they have too little range
  if (from == DType::F8E8M0 && to == DType::F16) return false;
  if (is_float(from)) return is_float(to) && size_of(to) > size_of(from);
  return digits(to) >= digits(from) && (is_signed(to) || !is_signed(from));
}

Value merge_casts(Node& node, Builder& b) {
  const auto* cast = node.as<Cast>();
  if (cast == nullptr) return {};
  const Value middle = node.input(0);
  if (middle.dtype() == cast->to) return middle;
  if (middle.made_by<Cast>() == nullptr) return {};
  const Value x = middle.node()->input(0);
  if (!is_lossless(x.dtype(), middle.dtype())) return {};
  // An integer that does not fit saturates by way of a float, and wraps when cast directly.
  const bool may_saturate = is_float(middle.dtype()) && is_integer(cast->to);
  if (may_saturate && is_integer(x.dtype()) && !is_lossless(x.dtype(), cast->to)) return {};
  return b.cast(x, cast->to);
}

// Whether the operands other than number `skipped` give the result its whole shape.
bool others_span_result(const Node& node, size_t skipped) {
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (i != skipped) shapes.push_back(node.input(i).shape());
  }
  return !shapes.empty() && spans(broadcast_shape(shapes), node.output().shape());
}

Value shrink_uniform_constant(Node& node, Builder& b) {
  if (node.as<Pointwise>() == nullptr) return {};
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Tensor* tensor = constant_of(node.input(i));
    if (tensor == nullptr || tensor->count() == 1) continue;
    const std::optional<Tensor> element = uniform_element(*tensor);
    if (!element || !others_span_result(node, i)) continue;
    Values operands = node.inputs();
    operands[i] = b.constant(element->reshaped(Sizes(tensor->rank(), 1)));
    return b.add(node.op(), operands);
  }
  return {};
}

// Whether `value` is a Broadcast that Pointwise could do itself, as no size is 1 only at run time.
bool is_implicit_broadcast(Value value) {
  if (value.made_by<Broadcast>() == nullptr) return false;
  const Shape& from = value.node()->input(0).shape();
  return std::equal(
      from.begin(), from.end(), value.shape().begin(),
      [](const Dim& before, const Dim& after) { return before == 1 || before == after; });
}

// Computes on the small operands, and broadcasts the result if it is still too small.
Value delay_broadcast(Node& node, Builder& b) {
  if (!is_elementwise(node)) return {};
  Values operands = node.inputs();
  for (Value& operand : operands) {
    if (is_implicit_broadcast(operand)) operand = operand.node()->input(0);
  }
  if (operands == node.inputs()) return {};
  const Value result = b.add(node.op(), operands);
  return if_whole(result, node) ? result : b.add(Broadcast{node.output().shape()}, {result});
}

}  // namespace

Rules algebra() {
  return {put_constant_right, drop_neutral_operand,    cancel_negations,
          decide_select,      select_without_not,      expand_power,
          merge_casts,        shrink_uniform_constant, delay_broadcast};
}

}  // namespace kiln::rules
