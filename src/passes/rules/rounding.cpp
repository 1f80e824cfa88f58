#include "passes/rules/rounding.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "ir/deferred.h"
#include "ops/constant.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "passes/rules/match.h"

namespace kiln::rules {
namespace {

// One fewer than trained weights have in bf16.
constexpr int kRoundDigits = 7;

bool computes_any(const Node& node, std::initializer_list<Fn> fns) {
  return std::ranges::any_of(fns, [&](Fn fn) { return computes(node, fn); });
}

// A search ends at a sum, which rounds anyway.
Nodes users_before_sums(const Node& from) {
  const bool passes_on = from.outputs().size() == 1 && from.as<Conv>() == nullptr &&
                         from.as<MatMul>() == nullptr && from.as<Reduce>() == nullptr;
  return passes_on ? some_users(from) : Nodes();
}

// A test for NaN or for an infinity, which no rounding changes.
bool classifies(const Node& comparison) {
  const auto is_infinite = [](Value x) { return std::isinf(uniform_value(x).value_or(0)); };
  return comparison.input(0) == comparison.input(1) ||
         std::ranges::any_of(comparison.inputs(), is_infinite);
}

// Whether a short formula of `x` and constants gives `y`.
bool is_function_of(Value y, Value x, int depth = 4) {
  if (y == x) return true;
  if (depth == 0 || y.node() == nullptr || !is_elementwise(*y.node())) return false;
  return std::ranges::all_of(y.node()->inputs(), [&](Value operand) {
    return constant_of(operand) != nullptr || is_function_of(operand, x, depth - 1);
  });
}

// The kink of an activation such as select(x < 0, x * slope, x), whose two arms meet at zero.
bool is_kink(const Node& comparison) {
  if (computes(comparison, Fn::Equal) || comparison.output().is_output()) return false;
  const bool zero_is_first = uniform_value(comparison.input(0)) == 0;
  if (!zero_is_first && uniform_value(comparison.input(1)) != 0) return false;
  const Value x = comparison.input(zero_is_first ? 1 : 0);
  return std::ranges::all_of(comparison.output().users(), [&](const Node* user) {
    if (!computes(*user, Fn::Select) || (user->input(1) != x && user->input(2) != x)) return false;
    const Value other = user->input(user->input(1) == x ? 2 : 1);
    return uniform_value(other) == 0 || is_function_of(other, x);
  });
}

bool drops_digits(const Node& node) {
  if (const auto* cast = node.as<Cast>()) return is_storage_only(cast->to);
  return node.as<Quantize>() != nullptr || node.as<Bitcast>() != nullptr;
}

// Past these, what was close to zero no longer is, as in 1 / (1 + exp(-x)).
Nodes users_near_zero(const Node& from) {
  return computes_any(from, {Fn::Exp, Fn::Sigmoid}) ? Nodes() : users_before_sums(from);
}

bool has_pole_for_user(const Node& node) {
  return std::ranges::any_of(users_near_zero(node), [&](const Node* user) {
    if (computes(*user, Fn::Div)) return user->input(1) == node.output();
    return computes_any(*user, {Fn::Log, Fn::Sqrt, Fn::Pow});
  });
}

bool has_user_of_sign(const Node& node) {
  return std::ranges::any_of(users_before_sums(node), [&](const Node* user) {
    if (computes(*user, Fn::Div)) return user->input(1) == node.output();
    return computes_any(*user, {Fn::Atan2, Fn::Pow}) || user->as<Bitcast>() != nullptr;
  });
}

bool is_round(float x) {
  int exponent = 0;
  const float digits = std::ldexp(std::frexp(x, &exponent), kRoundDigits);
  return x == std::trunc(x) || digits == std::trunc(digits);
}

}  // namespace

bool is_step(const Node& node) {
  if (computes_any(node, {Fn::Equal, Fn::Less, Fn::LessEqual}))
    return !classifies(node) && !is_kink(node);
  if (computes_any(node, {Fn::Floor, Fn::Ceil, Fn::Round, Fn::Rem})) return true;
  const auto is_discrete = [](Value x) { return !is_float(x.dtype()); };
  return node.as<Quantize>() == nullptr && std::ranges::any_of(node.outputs(), is_discrete);
}

bool feeds_step(Node& node) {
  return is_near(node, users_before_sums,
                 [](const Node& user) { return is_step(user) || drops_digits(user); });
}

bool feeds_step_or_pole(Node& node) {
  return is_near(node, users_near_zero,
                 [](const Node& user) { return is_step(user) || has_pole_for_user(user); });
}

bool shows_sign_of_zero(Node& node) { return is_near(node, users_before_sums, has_user_of_sign); }

bool has_round_numbers(const Tensor& tensor) {
  return holds_throughout("has round numbers", tensor, [](const Tensor& piece) {
    return std::all_of(piece.data<float>(), piece.data<float>() + piece.count(), is_round);
  });
}

}  // namespace kiln::rules
