#include <algorithm>
#include <cmath>

#include "compose/checks.h"
#include "compose/math.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"

namespace kiln::onnx {
namespace {

template <Fn fn>
Value unary(const Node& node, Builder& b) {
  return b.pointwise(fn, {node.input(0)});
}

template <Expr (*formula)(const Expr&)>
Value composed(const Node& node, Builder& b) {
  return formula({b, node.input(0)});
}

// A function of real numbers that the specification also allows on integers.
template <Fn fn>
Value real_unary(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return Expr::apply(fn, {as_real(x)}).cast(x.dtype());
}

Value reciprocal(const Node& node, Builder& b) { return 1 / Expr(b, node.input(0)); }

Value is_inf(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (positive && negative) return is_infinite(x);
  if (positive || negative) return equal(x, positive ? HUGE_VAL : -HUGE_VAL);
  return fill(b, b.scalar(DType::Bool, 0), x.shape());
}

// Before opset 7, `axis` says where the axes of the second operand lie among those of the first.
Value second_operand(const Node& node, Builder& b) {
  const Value y = node.input(1);
  if (node.opset() >= 7 || !node.flag("broadcast") || !node.has("axis")) return y;
  return place_at(b, y, node.axis("axis"), node.input(0).rank());
}

template <Fn fn>
Value binary(const Node& node, Builder& b) {
  return b.pointwise(fn, {node.input(0), second_operand(node, b)});
}

template <Fn fn>
Value swapped(const Node& node, Builder& b) {
  return b.pointwise(fn, {second_operand(node, b), node.input(0)});
}

Value pow(const Node& node, Builder& b) {
  const Expr base(b, node.input(0));
  const Expr exponent(b, second_operand(node, b));
  if (is_integer(base.dtype()) && is_integer(exponent.dtype())) {
    // A constant exponent spares the run a pass over the bases.
    const Expr is_negative = exponent < 0;
    const Tensor* known = constant_of(is_negative);
    if (known == nullptr || std::ranges::count(known->integers(), 1) > 0)
      require_all(!(is_negative & equal(base, 0)),
                  "integer division by zero: 0 to a negative power");
  }
  return power(base, exponent);
}

Value divide(const Node& node, Builder& b) {
  const Expr quotient(b, binary<Fn::Div>(node, b));
  require_nonzero_divisor(quotient, node.input(1));
  return quotient;
}

Value mod(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const Expr remainder = node.flag("fmod") ? x % node.input(1) : floor_mod(x, node.input(1));
  require_nonzero_divisor(remainder, node.input(1));
  return remainder;
}

Value bit_shift(const Node& node, Builder& b) {
  if (!node.has("direction")) fail("attribute \"direction\" is missing");
  const Fn fn = node.choice<Fn>("direction", {{"LEFT", Fn::ShiftLeft}, {"RIGHT", Fn::ShiftRight}});
  return b.pointwise(fn, {node.input(0), node.input(1)});
}

template <Fn fn>
Value variadic(const Node& node, Builder& b) {
  Value result;
  for (const Value x : node.inputs()) result = result ? b.pointwise(fn, {result, x}) : x;
  return result;
}

Value mean(const Node& node, Builder& b) {
  return Expr(b, variadic<Fn::Add>(node, b)) / Dim(std::ssize(node.inputs()));
}

Value equals(const Node& node, Builder& b) {
  return node.item(0).is_strings() ? equal_strings(b, node.strings(0), node.strings(1))
                                   : binary<Fn::Equal>(node, b);
}

Value where(const Node& node, Builder& b) {
  return b.pointwise(Fn::Select, {node.input(0), node.input(1), node.input(2)});
}

}  // namespace

Operators arithmetic_operators() {
  return {
      {"Abs", 1, unary<Fn::Abs>},
      {"Acos", 7, unary<Fn::Acos>},
      {"Acosh", 9, unary<Fn::Acosh>},
      {"Add", 1, binary<Fn::Add>},
      {"And", 1, binary<Fn::And>},
      {"Asin", 7, unary<Fn::Asin>},
      {"Asinh", 9, unary<Fn::Asinh>},
      {"Atan", 7, unary<Fn::Atan>},
      {"Atanh", 9, unary<Fn::Atanh>},
      {"BitShift", 11, bit_shift},
      {"BitwiseAnd", 18, binary<Fn::And>},
      {"BitwiseNot", 18, unary<Fn::Not>},
      {"BitwiseOr", 18, binary<Fn::Or>},
      {"BitwiseXor", 18, binary<Fn::Xor>},
      {"Ceil", 1, unary<Fn::Ceil>},
      {"Cos", 7, unary<Fn::Cos>},
      {"Cosh", 9, unary<Fn::Cosh>},
      {"Div", 1, divide},
      {"Equal", 1, equals},
      {"Erf", 9, real_unary<Fn::Erf>},
      {"Exp", 1, unary<Fn::Exp>},
      {"Expm1", 29, unary<Fn::Expm1>},
      {"Floor", 1, unary<Fn::Floor>},
      {"Greater", 1, swapped<Fn::Less>},
      {"GreaterOrEqual", 12, swapped<Fn::LessEqual>},
      {"IsInf", 10, is_inf},
      {"IsNaN", 9, composed<is_nan>},
      {"Less", 1, binary<Fn::Less>},
      {"LessOrEqual", 12, binary<Fn::LessEqual>},
      {"Log", 1, unary<Fn::Log>},
      {"Log1p", 29, unary<Fn::Log1p>},
      {"Max", 1, variadic<Fn::Max>},
      {"Mean", 1, mean},
      {"Min", 1, variadic<Fn::Min>},
      {"Mod", 10, mod},
      {"Mul", 1, binary<Fn::Mul>},
      {"Neg", 1, unary<Fn::Neg>},
      {"Not", 1, unary<Fn::Not>},
      {"Or", 1, binary<Fn::Or>},
      {"Pow", 1, pow},
      {"Reciprocal", 1, reciprocal},
      {"Round", 11, unary<Fn::Round>},
      {"Sigmoid", 1, unary<Fn::Sigmoid>},
      {"Sign", 9, composed<sign>},
      {"Sin", 7, unary<Fn::Sin>},
      {"Sinh", 9, unary<Fn::Sinh>},
      {"Sqrt", 1, unary<Fn::Sqrt>},
      {"Sub", 1, binary<Fn::Sub>},
      {"Sum", 1, variadic<Fn::Add>},
      {"Tan", 7, unary<Fn::Tan>},
      {"Tanh", 1, unary<Fn::Tanh>},
      {"Where", 9, where},
      {"Xor", 1, binary<Fn::Xor>},
  };
}

}  // namespace kiln::onnx
