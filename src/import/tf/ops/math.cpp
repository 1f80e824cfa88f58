#include "compose/math.h"

#include "compose/checks.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

template <Fn fn>
Value unary(const Node& node, Builder& b) {
  return b.pointwise(fn, {node.input(0)});
}

template <Fn fn>
Value binary(const Node& node, Builder& b) {
  return b.pointwise(fn, {node.input(0), node.input(1)});
}

template <Fn fn>
Value swapped(const Node& node, Builder& b) {
  return b.pointwise(fn, {node.input(1), node.input(0)});
}

template <Expr (*formula)(const Expr&)>
Value of_one(const Node& node, Builder& b) {
  return formula({b, node.input(0)});
}

template <Expr (*formula)(const Expr&, const Expr&)>
Value of_two(const Node& node, Builder& b) {
  return formula({b, node.input(0)}, {b, node.input(1)});
}

// Works a formula out in at least f32, and rounds only its result.
template <Expr (*formula)(const Expr&)>
Value precisely(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return formula(widened(x)).cast(x.dtype());
}

template <Value (*divide)(const Node&, Builder&)>
Value division(const Node& node, Builder& b) {
  const Expr result(b, divide(node, b));
  require_nonzero_divisor(result, node.input(1));
  return result;
}

// An integer is whole already.
template <Fn fn>
Value rounding(const Node& node, Builder& b) {
  return is_float(node.input(0).dtype()) ? unary<fn>(node, b) : node.input(0);
}

Expr reciprocal(const Expr& x) { return 1 / x; }
Expr rsqrt(const Expr& x) { return 1 / sqrt(x); }
Expr square(const Expr& x) { return x * x; }
Expr relu(const Expr& x) { return max(x, 0); }
Expr relu6(const Expr& x) { return clamp(x, 0, 6); }
Expr unit_elu(const Expr& x) { return elu(x, 1); }
Expr selu(const Expr& x) { return elu(x, kSeluAlpha) * kSeluScale; }

Value leaky(const Node& node, Builder& b) {
  return leaky_relu({b, node.input(0)}, node.real("alpha", 0.2));
}

Expr squared_difference(const Expr& x, const Expr& y) { return square(x - y); }
Expr floored_mod(const Expr& x, const Expr& y) { return floor_mod(x, y); }
Expr div_no_nan(const Expr& x, const Expr& y) { return select(equal(y, 0), 0, x / y); }
Expr mul_no_nan(const Expr& x, const Expr& y) { return select(equal(y, 0), 0, x * y); }
Expr xdivy(const Expr& x, const Expr& y) { return select(equal(x, 0), 0, x / y); }
Expr xlogy(const Expr& x, const Expr& y) { return mul_no_nan(log(y), x); }
Expr xlog1py(const Expr& x, const Expr& y) { return mul_no_nan(log1p(y), x); }

Expr truncate_div(const Expr& x, const Expr& y) {
  const Expr quotient = x / y;
  if (!is_float(x.dtype())) return quotient;
  return select(quotient < 0, ceil(quotient), floor(quotient));
}

Expr checked_power(const Expr& base, const Expr& exponent) {
  if (is_integer(exponent.dtype())) {
    const Dim is_empty = equal(element_count(base.shape()), 0).indicator();
    require_all((exponent >= 0) | is_empty,
                "integers cannot be raised to negative powers; cast them to floats first");
  }
  return power(base, exponent);
}

// TensorFlow clamps the count to the width of the type.
template <Fn fn>
Expr shift(const Expr& x, const Expr& count) {
  return Expr::apply(fn, {x, clamp(count, 0, bit_width(x.dtype()) - 1)});
}

bool can_broadcast(Builder& b, Value x, Value y) {
  for (int i = 1; i <= std::min(x.rank(), y.rank()); ++i) {
    const Dim& m = x.dim(x.rank() - i);
    const Dim& n = y.dim(y.rank() - i);
    if (!b.decide(either(equal(m, n), either(equal(m, 1), equal(n, 1))), true)) return false;
  }
  return true;
}

// TensorFlow's `==` asks for a scalar false, not an error, where the shapes do not broadcast.
Value is_equal(const Node& node, Builder& b) {
  if (!node.flag("incompatible_shape_error", true) &&
      !can_broadcast(b, node.input(0), node.input(1)))
    return b.scalar(DType::Bool, 0);
  return binary<Fn::Equal>(node, b);
}

Value is_unequal(const Node& node, Builder& b) { return !Expr(b, is_equal(node, b)); }

Value approximate_equal(const Node& node, Builder& b) {
  require_shape(b, "y", node.input(1), node.input(0).shape());
  return abs(Expr(b, node.input(0)) - node.input(1)) < node.real("tolerance", 1e-5F);
}

// The lower bound wins where the two cross.
Value clip_by_value(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return max(min(x, fit_to(b, node.input(2), x.shape())), fit_to(b, node.input(1), x.shape()));
}

Value add_n(const Node& node, Builder& b) {
  const Value first = node.input(0);
  Expr total = widened({b, first});
  for (size_t i = 1; i < node.input_count(); ++i) {
    require_shape(b, format("input {}", i), node.input(i), first.shape());
    total = total + widened({b, node.input(i)});
  }
  return total.cast(first.dtype());
}

// Clears the bits of the mantissa that `to` lacks.
Expr truncated(const Expr& x, DType to) {
  Builder& b = x.builder();
  const Expr bits(b, b.add(Bitcast{x.dtype() == DType::F64 ? DType::I64 : DType::I32}, {x}));
  const Expr kept = bits & Dim(-(int64_t{1} << (digits(x.dtype()) - digits(to))));
  return select(is_nan(x), x, b.add(Bitcast{x.dtype()}, {kept}));
}

Value cast(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const DType to = node.dtype("DstT");
  const bool loses_digits = is_float(x.dtype()) && is_float(to) && bit_width(x.dtype()) >= 32 &&
                            digits(to) < digits(x.dtype());
  return b.cast(loses_digits && node.flag("Truncate") ? truncated(x, to) : x, to);
}

Value select_v2(const Node& node, Builder& b) {
  return b.pointwise(Fn::Select, {node.input(0), node.input(1), node.input(2)});
}

// The condition is a scalar, has one element for each row, or has the shape of the choices.
Value select_v1(const Node& node, Builder& b) {
  const Value condition = node.input(0);
  const Value yes = node.input(1);
  require_shape(b, "the second choice", node.input(2), yes.shape());
  Shape expected = yes.shape();
  if (condition.rank() < std::min(2, yes.rank())) expected.resize(condition.rank());
  require_shape(b, "the condition", condition, expected);
  return b.pointwise(Fn::Select, {place_at(b, condition, 0, yes.rank()), yes, node.input(2)});
}

Value bias_add(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  if (x.rank() < 2) fail("the input needs two axes, but has shape {}", to_string(x.shape()));
  const int axis = node.choice<int>("data_format", {{"NHWC", x.rank() - 1}, {"NCHW", 1}});
  require_shape(b, "the bias", node.input(1), {x.dim(axis)});
  return x + place_at(b, node.input(1), axis, x.rank());
}

}  // namespace

Operators math_operators() {
  return {
      {"Abs", unary<Fn::Abs>},
      {"AccumulateNV2", add_n},
      {"Acos", unary<Fn::Acos>},
      {"Acosh", unary<Fn::Acosh>},
      {"Add", binary<Fn::Add>},
      {"AddN", add_n},
      {"AddV2", binary<Fn::Add>},
      {"ApproximateEqual", approximate_equal},
      {"Asin", unary<Fn::Asin>},
      {"Asinh", unary<Fn::Asinh>},
      {"Atan", unary<Fn::Atan>},
      {"Atan2", binary<Fn::Atan2>},
      {"Atanh", unary<Fn::Atanh>},
      {"BiasAdd", bias_add},
      {"BiasAddV1", bias_add},
      {"BitwiseAnd", binary<Fn::And>},
      {"BitwiseOr", binary<Fn::Or>},
      {"BitwiseXor", binary<Fn::Xor>},
      {"Cast", cast},
      {"Ceil", rounding<Fn::Ceil>},
      {"ClipByValue", clip_by_value},
      {"Cos", unary<Fn::Cos>},
      {"Cosh", unary<Fn::Cosh>},
      {"Div", division<binary<Fn::Div>>},
      {"DivNoNan", of_two<div_no_nan>},
      {"Elu", precisely<unit_elu>},
      {"Equal", is_equal},
      {"Erf", unary<Fn::Erf>},
      {"Erfc", precisely<erfc>},
      {"Exp", unary<Fn::Exp>},
      {"Expm1", unary<Fn::Expm1>},
      {"Floor", rounding<Fn::Floor>},
      {"FloorDiv", division<of_two<floor_div>>},
      {"FloorMod", division<of_two<floored_mod>>},
      {"Greater", swapped<Fn::Less>},
      {"GreaterEqual", swapped<Fn::LessEqual>},
      {"Inv", of_one<reciprocal>},
      {"Invert", unary<Fn::Not>},
      {"IsFinite", of_one<is_finite>},
      {"IsInf", of_one<is_infinite>},
      {"IsNan", of_one<is_nan>},
      {"LeakyRelu", leaky},
      {"LeftShift", of_two<shift<Fn::ShiftLeft>>},
      {"Less", binary<Fn::Less>},
      {"LessEqual", binary<Fn::LessEqual>},
      {"Log", unary<Fn::Log>},
      {"Log1p", unary<Fn::Log1p>},
      {"LogicalAnd", binary<Fn::And>},
      {"LogicalNot", unary<Fn::Not>},
      {"LogicalOr", binary<Fn::Or>},
      {"Maximum", binary<Fn::Max>},
      {"Minimum", binary<Fn::Min>},
      {"Mod", division<binary<Fn::Rem>>},
      {"Mul", binary<Fn::Mul>},
      {"MulNoNan", of_two<mul_no_nan>},
      {"Neg", unary<Fn::Neg>},
      {"NotEqual", is_unequal},
      {"Pow", of_two<checked_power>},
      {"RealDiv", division<binary<Fn::Div>>},
      {"Reciprocal", of_one<reciprocal>},
      {"Relu", of_one<relu>},
      {"Relu6", of_one<relu6>},
      {"RightShift", of_two<shift<Fn::ShiftRight>>},
      {"Rint", rounding<Fn::Round>},
      {"Round", rounding<Fn::Round>},
      {"Rsqrt", precisely<rsqrt>},
      {"Select", select_v1},
      {"SelectV2", select_v2},
      {"Selu", precisely<selu>},
      {"Sigmoid", unary<Fn::Sigmoid>},
      {"Sign", of_one<sign>},
      {"Sin", unary<Fn::Sin>},
      {"Sinh", unary<Fn::Sinh>},
      {"Softplus", precisely<softplus>},
      {"Softsign", precisely<softsign>},
      {"Sqrt", unary<Fn::Sqrt>},
      {"Square", of_one<square>},
      {"SquaredDifference", of_two<squared_difference>},
      {"Sub", binary<Fn::Sub>},
      {"Tan", unary<Fn::Tan>},
      {"Tanh", unary<Fn::Tanh>},
      {"TruncateDiv", division<of_two<truncate_div>>},
      {"TruncateMod", division<binary<Fn::Rem>>},
      {"Xdivy", of_two<xdivy>},
      {"Xlog1py", of_two<xlog1py>},
      {"Xlogy", of_two<xlogy>},
  };
}

}  // namespace kiln::tf
