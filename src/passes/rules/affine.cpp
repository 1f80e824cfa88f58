// Shifts are neither merged nor moved past scales here. Next to the zero of x + a, any rounding of
// `a` is large beside the result, and a guard vanishes: (x + 1) + 1e-8 is not x + (1 + 1e-8).

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "base/format.h"
#include "ir/deferred.h"
#include "ops/constant.h"
#include "passes/rules/match.h"
#include "passes/rules/rounding.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

constexpr int64_t kMaxElements = 1 << 16;
// The product of two factors within this ratio of 1 is a normal number.
constexpr double kMaxFactor = 0x1p40;

// Whether `value` is a small constant whose elements all pass `test`. The 16-bit floats are left
// out, since they are too coarse to round differently unnoticed.
bool all_elements(Value value, bool (*test)(double)) {
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || tensor->count() > kMaxElements) return false;
  if (tensor->dtype() != DType::F32 && tensor->dtype() != DType::F64) return false;
  return holds_throughout(
      format("passes the test at {}", reinterpret_cast<uintptr_t>(test)), *tensor,
      [&](const Tensor& piece) { return std::ranges::all_of(piece.doubles(), test); });
}

bool is_number(double x) { return !std::isnan(x); }
bool enlarges(double x) { return std::abs(x) >= 1 && std::abs(x) <= kMaxFactor; }
bool shrinks(double x) { return std::abs(x) <= 1 && std::abs(x) >= 1 / kMaxFactor; }

// Whether x and 1 / x are both normal numbers, even as f32.
bool is_invertible(double x) { return std::abs(x) >= 0x1p-126 && std::abs(x) <= 0x1p126; }

bool has_exact_inverse(double x) {
  int exponent = 0;
  return is_invertible(x) && std::abs(std::frexp(x, &exponent)) == 0.5;
}

bool is_smooth(const Node* node) {
  const auto smooth = {Fn::Erf,  Fn::Tanh, Fn::Exp,  Fn::Expm1, Fn::Sigmoid,
                       Fn::Atan, Fn::Sinh, Fn::Cosh, Fn::Asinh};
  return std::ranges::any_of(smooth, [&](Fn fn) { return computes(*node, fn); });
}

// This is exact, and leaves one spelling of a bias.
Value subtract_by_adding(Node& node, Builder& b) {
  const auto difference = with_constant(node, Fn::Sub);
  if (!difference || !all_elements(difference->constant, is_number)) return {};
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

// (x * a) * c is x * (a * c), if x * a lies between x and the result. Otherwise it could overflow
// or underflow where they do not.
Value merge_scales(Node& node, Builder& b) {
  const auto outer = with_constant(node, Fn::Mul);
  const auto inner = outer ? sole_use_with_constant(outer->operand, Fn::Mul) : std::nullopt;
  if (!inner || !one_spans_other(inner->constant, outer->constant)) return {};
  const auto both = [&](bool (*test)(double)) {
    return all_elements(inner->constant, test) && all_elements(outer->constant, test);
  };
  if (!(both(enlarges) || both(shrinks)) || feeds_step(node)) return {};
  const Value scale = compute(b, Fn::Mul, {inner->constant, outer->constant});
  return compute(b, Fn::Mul, {inner->operand, scale});
}

}  // namespace

Rules affine() { return {subtract_by_adding, divide_by_multiplying, merge_scales}; }

}  // namespace kiln::rules
