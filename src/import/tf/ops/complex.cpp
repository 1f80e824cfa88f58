// Complex numbers, between real inputs and real outputs.
#include "import/tf/complex.h"

#include <functional>

#include "compose/math.h"
#include "compose/shapes.h"
#include "import/tf/data_type.h"
#include "import/tf/inspect.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

using Z = ComplexExpr;

Z from_real(const Expr& x) { return {x, {x.builder(), fill(x.builder(), x.like(0), x.shape())}}; }

Z conjugate(const Z& z) { return {z.re, -z.im}; }
Z conjugate_if(bool is_wanted, const Z& z) { return is_wanted ? conjugate(z) : z; }

// `times` is any product of real tensors that is linear in each.
template <class Times>
Z product_by(const Z& x, const Z& y, Times times) {
  return {times(x.re, y.re) - times(x.im, y.im), times(x.re, y.im) + times(x.im, y.re)};
}

Z product(const Z& x, const Z& y) { return product_by(x, y, std::multiplies()); }
Z square(const Z& z) { return product(z, z); }

// The next two scale by the larger part, so that no square overflows or underflows.
Z quotient(const Z& x, const Z& y) {
  const Expr larger = max(abs(y.re), abs(y.im));
  const Z unit{y.re / larger, y.im / larger};
  const Expr divisor = y.re * unit.re + y.im * unit.im;
  const Z z = product(x, conjugate(unit));
  return {z.re / divisor, z.im / divisor};
}

Expr magnitude(const Z& z) {
  const Expr larger = max(abs(z.re), abs(z.im));
  const Expr ratio = min(abs(z.re), abs(z.im)) / larger;
  return select(equal(larger, 0) | is_infinite(larger), larger, larger * sqrt(1 + ratio * ratio));
}

Expr real_part(const Z& z) { return z.re; }
Expr imaginary_part(const Z& z) { return z.im; }
Expr angle(const Z& z) { return Expr::apply(Fn::Atan2, {z.im, z.re}); }
Expr is_zero(const Z& z) { return equal(z.re, 0) & equal(z.im, 0); }

Z zero_where(const Expr& condition, const Z& z) {
  return {select(condition, 0, z.re), select(condition, 0, z.im)};
}

Z polar(const Expr& radius, const Expr& phase) {
  return {radius * Expr::apply(Fn::Cos, {phase}), radius * Expr::apply(Fn::Sin, {phase})};
}

Z exponential(const Z& z) { return polar(exp(z.re), z.im); }
Z logarithm(const Z& z) { return {log(magnitude(z)), angle(z)}; }
Z square_root(const Z& z) { return polar(sqrt(magnitude(z)), angle(z) * 0.5); }
Z reciprocal(const Z& z) { return quotient({z.re.like(1), z.re.like(0)}, z); }
Z ones_like(const Z& z) { return from_real(from_real(z.re).im + 1); }
Z div_no_nan(const Z& x, const Z& y) { return zero_where(is_zero(y), quotient(x, y)); }

Z direction(const Z& z) {
  const Expr radius = magnitude(z);
  return zero_where(is_zero(z), {z.re / radius, z.im / radius});
}

Z complex_power(const Z& base, const Z& exponent) {
  const Z z = zero_where(is_zero(base) & (exponent.re > 0),
                         exponential(product(logarithm(base), exponent)));
  return {select(is_zero(exponent), 1, z.re), select(is_zero(exponent), 0, z.im)};
}

template <Expr (*formula)(const Z&)>
Value to_real(const Node& node, Builder& b) {
  return formula(complex_input(node, b, 0));
}

template <Z (*formula)(const Z&)>
Items of_one(const Node& node, Builder& b) {
  return {formula(complex_input(node, b, 0)).item()};
}

template <Z (*formula)(const Z&, const Z&)>
Items of_two(const Node& node, Builder& b) {
  return {formula(complex_input(node, b, 0), complex_input(node, b, 1)).item()};
}

Items from_parts(const Node& node, Builder& b) {
  const Values parts = b.align({node.input(0), node.input(1)});
  const Shape shape = broadcast_shape({parts[0].shape(), parts[1].shape()});
  return {Z{{b, b.broadcast(parts[0], shape)}, {b, b.broadcast(parts[1], shape)}}.item()};
}

// A real type takes the real part.
Items cast(const Node& node, Builder& b) {
  const Z z = node.item(0).is_tensor() ? from_real({b, node.input(0)}) : complex_input(node, b, 0);
  const auto* to = find_attribute<proto::DataType>(node.proto(), "DstT");
  if (const auto part = to != nullptr ? part_type(*to) : std::nullopt)
    return {Z{z.re.cast(to_dtype(*part)), z.im.cast(to_dtype(*part))}.item()};
  return {b.cast(z.re, node.dtype("DstT"))};
}

// The inputs, with each complex one replaced by its real part (0) or its imaginary one (1).
Node on_part(const Node& node, int part) {
  Values inputs;
  for (size_t i = 0; i < node.input_count(); ++i) {
    const auto* z = node.item(i).as<Complex>();
    inputs.push_back(z != nullptr ? z->parts()[part] : node.input(i));
  }
  return node.with_inputs(inputs);
}

// For an operator that is linear in its complex inputs, as all that only move elements are.
Items part_by_part(const Node& node, Builder& b) {
  Items results = import_as(node.op(), on_part(node, 0), b);
  const Items imaginary = import_as(node.op(), on_part(node, 1), b);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = Z{{b, results[i].tensor()}, {b, imaginary[i].tensor()}}.item();
  return results;
}

Items of_shape(const Node& node, Builder& b) { return import_as(node.op(), on_part(node, 0), b); }

template <Fn combine>
Value comparison(const Node& node, Builder& b) {
  const auto compare = [&](int part) {
    return import_as(node.op(), on_part(node, part), b)[0].tensor();
  };
  return b.pointwise(combine, {compare(0), compare(1)});
}

Items contraction(const Node& node, Builder& b) {
  if (node.input_count() == 1) return part_by_part(node, b);
  if (node.input_count() > 2) fail("it has {} inputs, but takes two", node.input_count());
  // The real operator would take a complex `Tout` for the type to compute in.
  proto::Node real = node.proto();
  real.attributes.erase("Tout");
  const auto times = [&](Value x, Value y) {
    return Expr(b, import_as(real.op, Node(real, {x, y}, node.scope()), b)[0].tensor());
  };
  const Z x = conjugate_if(node.flag("adj_x"), complex_input(node, b, 0));
  const Z y = conjugate_if(node.flag("adj_y"), complex_input(node, b, 1));
  return {product_by(x, y, times).item()};
}

Items conjugate_transpose(const Node& node, Builder& b) {
  if (node.item(0).is_tensor()) return import_as("Transpose", node, b);
  const auto transposed = [&](int part) {
    return Expr(b, import_as("Transpose", on_part(node, part), b)[0].tensor());
  };
  return {Z{transposed(0), -transposed(1)}.item()};
}

// A constant or a variable. Freezing may put a constant in the place of a handle.
Items stored(const Node& node, Builder& b) {
  if (node.has_input(0) && node.item(0).as<Complex>() != nullptr) return {node.item(0)};
  return {from_pairs(b, import_as(node.op(), node, b)[0].tensor()).item()};
}

}  // namespace

Operators complex_operators() {
  return {
      {"Angle", to_real<angle>},
      {"Complex", from_parts},
      {"ComplexAbs", to_real<magnitude>},
      {"Conj", of_one<conjugate>},
      {"ConjugateTranspose", conjugate_transpose},
      {"Imag", to_real<imaginary_part>},
      {"Real", to_real<real_part>},
  };
}

Operators complex_overloads() {
  Operators overloads = {
      {"Cast", cast},
      {"Div", of_two<quotient>},
      {"DivNoNan", of_two<div_no_nan>},
      {"Equal", comparison<Fn::And>},
      {"Exp", of_one<exponential>},
      {"Log", of_one<logarithm>},
      {"Mul", of_two<product>},
      {"NotEqual", comparison<Fn::Or>},
      {"OnesLike", of_one<ones_like>},
      {"Pow", of_two<complex_power>},
      {"RealDiv", of_two<quotient>},
      {"Reciprocal", of_one<reciprocal>},
      {"Sign", of_one<direction>},
      {"Sqrt", of_one<square_root>},
      {"Square", of_one<square>},
  };
  const auto add = [&](Importer import, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) overloads.push_back({name, import});
  };
  add(stored, {"Const", "ReadVariableOp", "Variable", "VariableV2"});
  add(of_shape, {"Rank", "Shape", "ShapeN", "Size"});
  add(contraction, {"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "MatMul"});
  add(part_by_part, {"Add", "AddN", "AddV2", "BiasAdd", "Cumsum", "Mean", "Neg", "Sub", "Sum"});
  add(part_by_part, {"BroadcastTo", "EnsureShape", "ExpandDims", "Fill", "Reshape", "Squeeze"});
  add(part_by_part, {"Concat", "ConcatV2", "Pack", "Slice", "Split", "SplitV", "Unpack"});
  add(part_by_part, {"MirrorPad", "Pad", "PadV2", "ReverseV2", "Roll", "Tile", "Transpose"});
  add(part_by_part, {"Gather", "GatherNd", "GatherV2", "Select", "SelectV2", "StridedSlice"});
  add(part_by_part, {"ScatterNd", "TensorScatterAdd", "TensorScatterUpdate", "ZerosLike"});
  return overloads;
}

}  // namespace kiln::tf
