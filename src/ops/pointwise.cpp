#include "ops/pointwise.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "ops/rules.h"
#include "ops/walk.h"
#include "ops/wide.h"

namespace kiln {
namespace {

enum class Takes : uint8_t { Anything, Numbers, Floats, Integers, Bits };

struct Signature {
  std::string_view name;
  size_t operands;
  Takes takes;
};

Signature signature_of(Fn fn) {
  switch (fn) {
    case Fn::Neg: return {"neg", 1, Takes::Numbers};
    case Fn::Abs: return {"abs", 1, Takes::Numbers};
    case Fn::Floor: return {"floor", 1, Takes::Floats};
    case Fn::Ceil: return {"ceil", 1, Takes::Floats};
    case Fn::Round: return {"round", 1, Takes::Floats};
    case Fn::Sqrt: return {"sqrt", 1, Takes::Floats};
    case Fn::Exp: return {"exp", 1, Takes::Floats};
    case Fn::Expm1: return {"expm1", 1, Takes::Floats};
    case Fn::Log: return {"log", 1, Takes::Floats};
    case Fn::Log1p: return {"log1p", 1, Takes::Floats};
    case Fn::Sigmoid: return {"sigmoid", 1, Takes::Floats};
    case Fn::Tanh: return {"tanh", 1, Takes::Floats};
    case Fn::Erf: return {"erf", 1, Takes::Floats};
    case Fn::Sin: return {"sin", 1, Takes::Floats};
    case Fn::Cos: return {"cos", 1, Takes::Floats};
    case Fn::Tan: return {"tan", 1, Takes::Floats};
    case Fn::Asin: return {"asin", 1, Takes::Floats};
    case Fn::Acos: return {"acos", 1, Takes::Floats};
    case Fn::Atan: return {"atan", 1, Takes::Floats};
    case Fn::Sinh: return {"sinh", 1, Takes::Floats};
    case Fn::Cosh: return {"cosh", 1, Takes::Floats};
    case Fn::Asinh: return {"asinh", 1, Takes::Floats};
    case Fn::Acosh: return {"acosh", 1, Takes::Floats};
    case Fn::Atanh: return {"atanh", 1, Takes::Floats};
    case Fn::Not: return {"not", 1, Takes::Bits};
    case Fn::Add: return {"add", 2, Takes::Numbers};
    case Fn::Sub: return {"sub", 2, Takes::Numbers};
    case Fn::Mul: return {"mul", 2, Takes::Numbers};
    case Fn::Div: return {"div", 2, Takes::Numbers};
    case Fn::Rem: return {"rem", 2, Takes::Numbers};
    case Fn::Pow: return {"pow", 2, Takes::Floats};
    case Fn::Atan2: return {"atan2", 2, Takes::Floats};
    case Fn::Min: return {"min", 2, Takes::Anything};
    case Fn::Max: return {"max", 2, Takes::Anything};
    case Fn::And: return {"and", 2, Takes::Bits};
    case Fn::Or: return {"or", 2, Takes::Bits};
    case Fn::Xor: return {"xor", 2, Takes::Bits};
    case Fn::ShiftLeft: return {"shift_left", 2, Takes::Integers};
    case Fn::ShiftRight: return {"shift_right", 2, Takes::Integers};
    case Fn::Equal: return {"equal", 2, Takes::Anything};
    case Fn::Less: return {"less", 2, Takes::Anything};
    case Fn::LessEqual: return {"less_equal", 2, Takes::Anything};
    case Fn::Select: return {"select", 3, Takes::Anything};
  }
  fail("there is no pointwise function {}", static_cast<int>(fn));
}

void expect_takes(const Signature& signature, const Type& x) {
  const auto expect = [&](bool fits, std::string_view kind) {
    if (!fits) fail("{} takes {}, but has {}", signature.name, kind, to_string(x));
  };
  switch (signature.takes) {
    case Takes::Anything: return;
    case Takes::Numbers: return expect_number(signature.name, x);
    case Takes::Floats: return expect(is_float(x.dtype), "floats");
    case Takes::Integers: return expect(is_integer(x.dtype), "integers");
    case Takes::Bits: return expect(!is_float(x.dtype), "integers or booleans");
  }
}

bool is_comparison(Fn fn) { return fn == Fn::Equal || fn == Fn::Less || fn == Fn::LessEqual; }

// One chunk of each operand.
template <class Wide>
struct Chunk {
  std::array<std::array<Wide, kChunk>, 3> operands{};
  std::array<Wide, kChunk> result{};
  int64_t length = 0;

  template <class Function>
  void map(Function function) {
    const auto& [a, b, c] = operands;
    for (int64_t i = 0; i < length; ++i) {
      if constexpr (std::is_invocable_v<Function, Wide>) {
        result[i] = function(a[i]);
      } else if constexpr (std::is_invocable_v<Function, Wide, Wide>) {
        result[i] = function(a[i], b[i]);
      } else {
        result[i] = function(a[i], b[i], c[i]);
      }
    }
  }
};

double float_function(Fn fn, double a, double b) {
  switch (fn) {
    case Fn::Neg: return -a;
    case Fn::Abs: return std::abs(a);
    case Fn::Round: return std::nearbyint(a);
    case Fn::Sigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case Fn::Floor: return std::floor(a);
    case Fn::Ceil: return std::ceil(a);
    case Fn::Sqrt: return std::sqrt(a);
    case Fn::Exp: return std::exp(a);
    case Fn::Expm1: return std::expm1(a);
    case Fn::Log: return std::log(a);
    case Fn::Log1p: return std::log1p(a);
    case Fn::Tanh: return std::tanh(a);
    case Fn::Erf: return std::erf(a);
    case Fn::Sin: return std::sin(a);
    case Fn::Cos: return std::cos(a);
    case Fn::Tan: return std::tan(a);
    case Fn::Asin: return std::asin(a);
    case Fn::Acos: return std::acos(a);
    case Fn::Atan: return std::atan(a);
    case Fn::Sinh: return std::sinh(a);
    case Fn::Cosh: return std::cosh(a);
    case Fn::Asinh: return std::asinh(a);
    case Fn::Acosh: return std::acosh(a);
    case Fn::Atanh: return std::atanh(a);
    case Fn::Sub: return a - b;
    case Fn::Div: return a / b;
    case Fn::Rem: return std::fmod(a, b);
    case Fn::Pow: return std::pow(a, b);
    case Fn::Atan2: return std::atan2(a, b);
    default: fail("{} does not take floats", name(fn));
  }
}

// The operands are of `dtype`, and the result wraps to it when it is stored.
template <class Wide>
Wide integer_function(Fn fn, DType dtype, Wide a, Wide b) {
  constexpr auto kAllOnes = static_cast<Wide>(-1);
  const auto negated = [](Wide x) { return product_of(x, kAllOnes); };
  const bool is_negative = std::is_signed_v<Wide> && static_cast<int64_t>(a) < 0;
  // The processor traps on the lowest integer divided by -1.
  const bool by_minus_one = std::is_signed_v<Wide> && b == kAllOnes;
  const auto shifts_all_out = [&] { return static_cast<uint64_t>(b) >= 8 * size_of(dtype); };
  switch (fn) {
    case Fn::Neg: return negated(a);
    case Fn::Abs: return is_negative ? negated(a) : a;
    case Fn::Not: return dtype == DType::Bool ? a ^ 1 : ~a;
    case Fn::Sub: return sum_of(a, negated(b));
    case Fn::Div:
      if (by_minus_one) return negated(a);
      return b == 0 ? 0 : a / b;
    case Fn::Rem: return b == 0 || by_minus_one ? 0 : a % b;
    case Fn::And: return a & b;
    case Fn::Or: return a | b;
    case Fn::Xor: return a ^ b;
    case Fn::ShiftLeft: return shifts_all_out() ? 0 : a << b;
    case Fn::ShiftRight:
      if (shifts_all_out()) return is_negative ? kAllOnes : 0;
      return a >> b;
    default: fail("{} does not take integers", name(fn));
  }
}

template <class Wide>
void apply(Fn fn, DType dtype, Chunk<Wide>& chunk) {
  switch (fn) {
    case Fn::Add: return chunk.map([](Wide a, Wide b) { return sum_of(a, b); });
    case Fn::Mul: return chunk.map([](Wide a, Wide b) { return product_of(a, b); });
    case Fn::Min: return chunk.map([](Wide a, Wide b) { return combine(Reduction::Min, a, b); });
    case Fn::Max: return chunk.map([](Wide a, Wide b) { return combine(Reduction::Max, a, b); });
    case Fn::Equal: return chunk.map([](Wide a, Wide b) { return a == b; });
    case Fn::Less: return chunk.map([](Wide a, Wide b) { return a < b; });
    case Fn::LessEqual: return chunk.map([](Wide a, Wide b) { return a <= b; });
    case Fn::Select: return chunk.map([](Wide c, Wide a, Wide b) { return c != 0 ? a : b; });
    default:
      if constexpr (std::is_floating_point_v<Wide>) {
        chunk.map([&](Wide a, Wide b) { return float_function(fn, a, b); });
      } else {
        chunk.map([&](Wide a, Wide b) { return integer_function(fn, dtype, a, b); });
      }
  }
}

}  // namespace

std::string_view name(Fn fn) { return signature_of(fn).name; }

Shape broadcast_shape(const std::vector<Shape>& shapes) {
  const auto reject = [&](std::string_view reason) {
    fail("the shapes {} do not broadcast: {}",
         join(shapes, [](const Shape& shape) { return to_string(shape); }, " and "), reason);
  };
  Shape result(shapes.empty() ? 0 : shapes.front().size(), 1);
  for (const Shape& shape : shapes) {
    if (shape.size() != result.size()) reject("their ranks differ");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& size = shape[axis];
      Dim& agreed = result[axis];
      if (size == 1) continue;
      if (agreed == 1) agreed = size;
      if (!may_agree(agreed, size)) reject(format("they differ on axis {}", axis));
      agreed = plainer(agreed, size);
    }
  }
  return result;
}

void Pointwise::fields(Fields& f) const { f.add("fn", name(fn)); }

Types Pointwise::infer(const Types& inputs) const {
  const Signature signature = signature_of(fn);
  expect_operands(signature.name, inputs, signature.operands);
  if (fn == Fn::Select && inputs[0].dtype != DType::Bool) {
    fail("select needs a boolean condition, but has {}", to_string(inputs[0]));
  }
  const Type& last = inputs.back();
  if (inputs.size() > 1) expect_same_dtype(signature.name, inputs[inputs.size() - 2], last);
  if (fn != Fn::Select) expect_arithmetic(signature.name, last);
  expect_takes(signature, last);

  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Type& input : inputs) shapes.push_back(input.shape);
  return {{is_comparison(fn) ? DType::Bool : last.dtype, broadcast_shape(shapes)}};
}

void Pointwise::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const Tensors& inputs = e.inputs();
  std::vector<Placement> placements;
  placements.reserve(inputs.size());
  for (const Tensor& input : inputs) placements.push_back(broadcasting(input.sizes()));

  const DType dtype = inputs.back().dtype();
  with_wide_type(dtype, [&]<class Wide>(Wide) {
    Chunk<Wide> chunk;
    int64_t written = 0;
    for (Walk walk(result.sizes(), placements, kChunk); !walk.done(); walk.next()) {
      chunk.length = walk.length();
      for (size_t k = 0; k < inputs.size(); ++k) {
        load(inputs[k], walk.offset(k), walk.stride(k), chunk.length, chunk.operands[k].data());
      }
      apply(fn, dtype, chunk);
      store(chunk.result.data(), chunk.length, result, written);
      written += chunk.length;
    }
  });
}

void Cast::fields(Fields& f) const {
  f.add("to", name(to));
  if (may_stay_wide) f.add("may_stay_wide", 1);
}

Types Cast::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  return {{to, inputs[0].shape}};
}

void Cast::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const Tensor& x = e.input(0);
  const int64_t count = x.count();
  with_wide_type(x.dtype(), [&]<class Wide>(Wide) {
    std::array<Wide, kChunk> values;
    for (int64_t first = 0; first < count; first += kChunk) {
      const int64_t length = std::min(kChunk, count - first);
      load(x, first, 1, length, values.data());
      store(values.data(), length, result, first);
    }
  });
}

void Bitcast::fields(Fields& f) const { f.add("to", name(to)); }

Types Bitcast::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  const DType from = inputs[0].dtype;
  if (bit_width(from) != bit_width(to)) {
    fail("cannot read the {} bits of {} as {}, which has {}", bit_width(from), name(from), name(to),
         bit_width(to));
  }
  // Only the bytes 0 and 1 are a Bool.
  if (to == DType::Bool) fail("cannot read the bits of {} as bool", name(from));
  return {{to, inputs[0].shape}};
}

void Bitcast::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  std::copy_n(e.input(0).data(), result.byte_count(), result.mutable_data());
}

}  // namespace kiln
