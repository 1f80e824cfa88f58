#include "targets/gpu/source/functions.h"

#include <cmath>
#include <cstring>

#include "base/format.h"

namespace kiln::gpu {
namespace {

Term converted(DType dtype, const Term& x) { return spell("($)$", register_type(dtype), x); }

Term bits_literal(uint64_t bits) { return format("{:#x}UL", bits); }

Term float_literal(DType dtype, double value) {
  return format("({:a}{})", value, dtype == DType::F64 ? "" : "f");
}

// Signed overflow is undefined in both languages.
Term arithmetic(DType dtype, const Term& a, const char* operation, const Term& b) {
  if (is_float(dtype)) return spell("($ $ $)", a, operation, b);
  const char* wrapping = size_of(dtype) == 8 ? "u64" : "u32";
  return converted(dtype, spell("(($)$ $ ($)$)", wrapping, a, operation, wrapping, b));
}

// Compilers may fuse a plain `*` with the next operator's `+`, and x * x - x * x is then not 0.
Term product(DType dtype, const Term& a, const Term& b) {
  if (!is_float(dtype)) return arithmetic(dtype, a, "*", b);
  Term result = spell("unfused_$_product($, $)", register_type(dtype), a, b);
  // Mesa's compiler takes a product with a literal 0 for 0, even that of an infinity.
  const auto is_zero = [&](const Term& x) { return x.text() == float_literal(dtype, 0).text(); };
  if (!is_zero(a) && !is_zero(b)) return result;
  return spell("(isfinite($) ? $ : f32_from_bits(0x7fc00000u))", is_zero(a) ? b : a, result);
}

// Mesa's compiler makes 0 of a division by a literal 0.
Term float_quotient(DType dtype, const Term& a, const Term& b) {
  if (b.text() == float_literal(dtype, 0.0).text()) return spell("($ * -MINUS_INFINITY)", a);
  if (b.text() == float_literal(dtype, -0.0).text()) return spell("($ * MINUS_INFINITY)", a);
  return spell("($ / $)", a, b);
}

Term negated(DType dtype, const Term& x) {
  return is_float(dtype) ? spell("(-$)", x) : arithmetic(dtype, 0, "-", x);
}

Term magnitude(DType dtype, const Term& x) {
  if (is_float(dtype)) return spell("fabs($)", x);
  return is_signed(dtype) ? spell("($ < 0 ? $ : $)", x, negated(dtype, x), x) : x;
}

// A device that is a CPU traps on a divisor of 0, and on the lowest integer divided by -1.
Term divided(DType dtype, const Term& a, const char* operation, const Term& b,
             const Term& by_minus_1) {
  Term result = spell("$ == 0 ? 0 : $ $ $", b, a, operation, b);
  if (is_signed(dtype)) result = spell("$ == -1 ? $ : $", b, by_minus_1, result);
  return converted(dtype, spell("($)", result));
}

Term shifted(Fn fn, DType dtype, const Term& x, const Term& count) {
  const int width = bit_width(dtype);
  const Term inside =
      fn == Fn::ShiftLeft ? arithmetic(dtype, x, "<<", count) : spell("$ >> $", x, count);
  const Term outside = fn == Fn::ShiftRight && is_signed(dtype) ? spell("$ >> $", x, width - 1) : 0;
  return converted(dtype, spell("((u64)$ < $ ? $ : $)", count, width, inside, outside));
}

Term extreme(DType dtype, const Term& a, const char* beats, const Term& b) {
  if (!is_float(dtype)) return spell("($ $ $ ? $ : $)", a, beats, b, a, b);
  return spell("(($ $ $) | ($ != $) ? $ : $)", a, beats, b, a, a, a, b);
}

Term saturated(const Term& x, DType from, DType to) {
  const char* type = to == DType::U64 ? "u64" : digits(to) > 31 ? "i64" : "i32";
  const auto whole = [&](const Term& value) { return spell("($)$", type, value); };
  return spell("($ != $ ? $ : $ >= $ ? $ : $ <= $ ? $ : $)", x, x, whole(0), x,
               float_literal(from, std::ldexp(1.0, digits(to))),
               whole(bits_literal(highest_integer(to))), x,
               float_literal(from, static_cast<double>(lowest_integer(to))),
               whole(bits_literal(lowest_integer(to))), whole(x));
}

bool has_bits_functions(DType dtype) { return is_float(dtype) && !is_storage_only(dtype); }

Term bits_of(DType dtype, const Term& x) {
  return has_bits_functions(dtype) ? spell("bits_of_$($)", name(dtype), x) : x;
}

Term from_bits(DType dtype, const Term& bits) {
  if (has_bits_functions(dtype)) return spell("$_from_bits($)", name(dtype), bits);
  return converted(dtype, bits);
}

// Spelled so that exp() cannot overflow while the result is still a denormal.
Term sigmoid(const Term& x) {
  const Term small = spell("exp(-fabs($))", x);
  return spell("(($ < 0 ? $ : 1) / (1 + $))", x, small, small);
}

}  // namespace

std::string_view register_type(DType dtype) {
  return is_half(dtype) ? "f32" : is_storage_only(dtype) ? "u8" : name(dtype);
}

std::string_view memory_type(DType dtype) {
  return is_half(dtype) ? "u16" : dtype == DType::Bool ? "u8" : register_type(dtype);
}

Term from_memory(DType dtype, const Term& stored) {
  return is_half(dtype) || dtype == DType::Bool ? from_bits(dtype, stored) : stored;
}

Term to_memory(DType dtype, const Term& x) { return is_half(dtype) ? bits_of(dtype, x) : x; }

Term literal(const Tensor& tensor, int64_t offset) {
  const DType dtype = tensor.dtype();
  const Tensor element(dtype, {}, tensor.data() + offset * size_of(dtype), nullptr);
  if (dtype == DType::F32 && std::isfinite(*element.data<float>())) {
    return float_literal(dtype, *element.data<float>());
  }
  uint64_t bits = 0;
  std::memcpy(&bits, element.data(), size_of(dtype));
  return from_bits(dtype, bits_literal(bits));
}

Term apply_function(Fn fn, DType dtype, const std::vector<Term>& operands) {
  const Term& a = operands.front();
  const Term& b = operands.back();
  switch (fn) {
    case Fn::Neg: return negated(dtype, a);
    case Fn::Abs: return magnitude(dtype, a);
    case Fn::Round: return spell("rint($)", a);
    case Fn::Sigmoid: return sigmoid(a);
    case Fn::Not: return converted(dtype, spell(dtype == DType::Bool ? "!$" : "~$", a));
    case Fn::Add: return arithmetic(dtype, a, "+", b);
    case Fn::Sub: return arithmetic(dtype, a, "-", b);
    case Fn::Mul: return product(dtype, a, b);
    case Fn::Div:
      return is_float(dtype) ? float_quotient(dtype, a, b)
                             : divided(dtype, a, "/", b, negated(dtype, a));
    case Fn::Rem: return is_float(dtype) ? spell("fmod($, $)", a, b) : divided(dtype, a, "%", b, 0);
    case Fn::Pow:
    case Fn::Atan2: return spell("$($, $)", name(fn), a, b);
    case Fn::Min: return extreme(dtype, a, "<", b);
    case Fn::Max: return extreme(dtype, a, ">", b);
    case Fn::And: return arithmetic(dtype, a, "&", b);
    case Fn::Or: return arithmetic(dtype, a, "|", b);
    case Fn::Xor: return arithmetic(dtype, a, "^", b);
    case Fn::ShiftLeft:
    case Fn::ShiftRight: return shifted(fn, dtype, a, b);
    case Fn::Equal: return spell("($ == $)", a, b);
    case Fn::Less: return spell("($ < $)", a, b);
    case Fn::LessEqual: return spell("($ <= $)", a, b);
    case Fn::Select: return spell("($ ? $ : $)", a, operands[1], b);
    default: return spell("$($)", name(fn), a);  // both languages know it by the primitive's name
  }
}

Term apply_cast(const Term& x, DType from, DType to) {
  const auto low_bits = [](DType dtype, const Term& value) {
    return spell("($ & $)", value, (1 << bit_width(dtype)) - 1);
  };
  if (is_storage_only(from)) {
    const int64_t lowest = lowest_integer(from);
    return apply_cast(low_bits(from, x - lowest) + lowest, DType::I32, to);
  }
  if (to == DType::Bool) return spell("($ != 0)", x);
  const Term value = is_float(from) && is_integer(to) ? saturated(x, from, to) : x;
  if (is_storage_only(to)) return converted(to, low_bits(to, value));
  return from_memory(to, to_memory(to, converted(to, value)));
}

Term apply_bitcast(const Term& x, DType from, DType to) { return from_bits(to, bits_of(from, x)); }

Term combine(Reduction reduction, DType dtype, const Term& accumulated, const Term& x) {
  switch (reduction) {
    case Reduction::Sum: return arithmetic(dtype, accumulated, "+", x);
    case Reduction::Product: return arithmetic(dtype, accumulated, "*", x);
    case Reduction::Min: return extreme(dtype, accumulated, "<", x);
    case Reduction::Max: break;
  }
  return extreme(dtype, accumulated, ">", x);
}

Term multiply_add(DType dtype, const Term& a, const Term& b, const Term& accumulated) {
  return arithmetic(dtype, arithmetic(dtype, a, "*", b), "+", accumulated);
}

}  // namespace kiln::gpu
