#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "ops/constant.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "passes/rules/match.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

constexpr int64_t kMaxElements = 1 << 16;
// Between these magnitudes, constants neither overflow nor vanish when they are combined. A large
// addend is also a way to round: (x + 2^23) - 2^23.
constexpr double kSmallest = 0x1p-40;
constexpr double kLargest = 0x1p12;

// Whether `value` is a small constant whose elements all pass `test`. The 16-bit floats are left
// out, since they are too coarse to round differently unnoticed.
bool all_elements(Value value, bool (*test)(double)) {
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || tensor->count() > kMaxElements) return false;
  if (tensor->dtype() != DType::F32 && tensor->dtype() != DType::F64) return false;
  const std::vector<double> elements = tensor->doubles();
  return std::all_of(elements.begin(), elements.end(), test);
}

bool is_moderate_factor(double x) { return std::abs(x) >= kSmallest && std::abs(x) <= kLargest; }
bool is_moderate(double x) { return x == 0 || is_moderate_factor(x); }

// Whether x and 1 / x are both normal numbers, even as f32.
bool is_invertible(double x) { return std::abs(x) >= 0x1p-126 && std::abs(x) <= 0x1p126; }

bool has_exact_inverse(double x) {
  int exponent = 0;
  return is_invertible(x) && std::abs(std::frexp(x, &exponent)) == 0.5;
}

bool computes_any(const Node& node, std::initializer_list<Fn> fns) {
  return std::any_of(fns.begin(), fns.end(), [&](Fn fn) { return computes(node, fn); });
}

bool is_smooth(const Node* node) {
  return computes_any(*node, {Fn::Erf, Fn::Tanh, Fn::Exp, Fn::Expm1, Fn::Sigmoid, Fn::Atan,
                              Fn::Sinh, Fn::Cosh, Fn::Asinh});
}

// Whether a change in the last bit of an operand can change the result by a whole step.
bool is_stepped(const Node& node) {
  if (const auto* cast = node.as<Cast>()) return !is_float(cast->to) || is_storage_only(cast->to);
  if (node.as<Quantize>() != nullptr || node.as<Bitcast>() != nullptr) return true;
  return computes_any(
      node, {Fn::Floor, Fn::Ceil, Fn::Round, Fn::Rem, Fn::Equal, Fn::Less, Fn::LessEqual});
}

bool feeds_step(Node& node) {
  const auto onward = [](const Node& from) {
    const bool passes_on = from.outputs().size() == 1 && from.as<Conv>() == nullptr &&
                           from.as<MatMul>() == nullptr && from.as<Reduce>() == nullptr;
    return passes_on ? some_users(from) : Nodes();
  };
  return is_near(node, onward, is_stepped);
}

// This is exact, and leaves one spelling for chains to merge.
Value subtract_by_adding(Node& node, Builder& b) {
  const auto difference = with_constant(node, Fn::Sub);
  if (!difference || !all_elements(difference->constant, is_moderate)) return {};
  return compute(b, Fn::Add, {difference->operand, compute(b, Fn::Neg, {difference->constant})});
}

Value divide_by_multiplying(Node& node, Builder& b) {
  const auto quotient = with_constant(node, Fn::Div);
  if (!quotient) return {};
  const auto [x, divisor] = *quotient;
  const Nodes& users = node.output().users();
  const bool may_round =
      !node.output().is_output() && std::all_of(users.begin(), users.end(), is_smooth);
  if (!all_elements(divisor, may_round ? is_invertible : has_exact_inverse)) return {};
  return compute(b, Fn::Mul, {x, compute(b, Fn::Div, {scalar_like(b, x, 1), divisor})});
}

bool can_combine(Node& node, const Values& constants) {
  for (const Value constant : constants) {
    const auto fits = [&](Value other) { return one_spans_other(constant, other); };
    if (!std::all_of(constants.begin(), constants.end(), fits)) return false;
    if (!all_elements(constant, is_moderate)) return false;
  }
  return !feeds_step(node);
}

// (x + a) + c and (x * a) * c
template <Fn kFn>
Value merge_pair(Node& node, Builder& b) {
  const auto outer = with_constant(node, kFn);
  if (!outer) return {};
  const auto inner = sole_use_with_constant(outer->operand, kFn);
  if (!inner || !can_combine(node, {inner->constant, outer->constant})) return {};
  return compute(b, kFn, {inner->operand, compute(b, kFn, {inner->constant, outer->constant})});
}

// ((x first a) second c) first d, where `first` is the node's own function.
struct Sandwich {
  Value x, a, c, d;
};

std::optional<Sandwich> match_sandwich(Node& node, Fn first, Fn second) {
  const auto outer = with_constant(node, first);
  if (!outer) return std::nullopt;
  const auto middle = sole_use_with_constant(outer->operand, second);
  if (!middle) return std::nullopt;
  const auto inner = sole_use_with_constant(middle->operand, first);
  if (!inner || !can_combine(node, {inner->constant, middle->constant, outer->constant})) {
    return std::nullopt;
  }
  return Sandwich{inner->operand, inner->constant, middle->constant, outer->constant};
}

// (x + a) * c + d is x * c + (a * c + d).
Value merge_shifts(Node& node, Builder& b) {
  const auto match = match_sandwich(node, Fn::Add, Fn::Mul);
  if (!match) return {};
  const auto [x, a, c, d] = *match;
  const Value shift = compute(b, Fn::Add, {compute(b, Fn::Mul, {a, c}), d});
  return compute(b, Fn::Add, {compute(b, Fn::Mul, {x, c}), shift});
}

// (x * a + c) * d is x * (a * d) + c * d.
Value merge_scales(Node& node, Builder& b) {
  const auto match = match_sandwich(node, Fn::Mul, Fn::Add);
  if (!match) return {};
  const auto [x, a, c, d] = *match;
  const Value shift = compute(b, Fn::Mul, {c, d});
  const Value scale = compute(b, Fn::Mul, {a, d});
  return compute(b, Fn::Add, {compute(b, Fn::Mul, {x, scale}), shift});
}

}  // namespace

Rules affine() {
  return {subtract_by_adding,  divide_by_multiplying, merge_pair<Fn::Add>,
          merge_pair<Fn::Mul>, merge_shifts,          merge_scales};
}

}  // namespace kiln::rules
