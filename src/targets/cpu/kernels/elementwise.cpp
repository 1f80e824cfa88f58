#include "targets/cpu/kernels/elementwise.h"

#include <cmath>
#include <cstring>

#include "targets/cpu/code/formats.h"
#include "targets/cpu/code/math.h"

namespace kiln::cpu {
namespace {

// The C library knows these functions by the primitive's name.
Val through_libm(Fn fn, Val x, std::optional<Val> y = std::nullopt) {
  return call_libm(std::string(name(fn)).c_str(), x, y);
}

Val transcendental(Fn fn, Val (*inline_f32)(Val), Val x) {
  return x.dtype() == DType::F32 ? inline_f32(x) : through_libm(fn, x);
}

Val transcendental(Fn fn, Val (*inline_f32)(Val, Val), Val x, Val y) {
  return x.dtype() == DType::F32 ? inline_f32(x, y) : through_libm(fn, x, y);
}

Val extreme(Val (*bounded)(Val, Val), Val a, Val b) {
  const Val result = bounded(a, b);
  if (!is_float(a.dtype()) || is_number_constant(b)) return result;
  // All ones spell a NaN. Unlike a second select, this adds one cycle to a running maximum.
  const DType bits = a.dtype() == DType::F32 ? DType::I32 : DType::I64;
  return reinterpret(reinterpret(result, bits) | -convert(is_nan(b), bits), a.dtype());
}

// The processor traps on a divisor of 0, and on the lowest integer divided by -1.
Val safe_divisor(Val b) {
  return select(is_signed(b.dtype()) ? (b == 0) | (b == -1) : b == 0, 1, b);
}

Val divide(Val a, Val b) {
  if (is_float(a.dtype())) return a / b;
  const Val result = select(b == 0, 0, a / safe_divisor(b));
  return is_signed(a.dtype()) ? select(b == -1, -a, result) : result;
}

Val remainder(Val a, Val b) {
  if (!is_float(a.dtype())) return a % safe_divisor(b);
  return a.dtype() == DType::F32 ? fmod_f32(a, b) : call_libm("fmod", a, b);
}

Val shift(Fn fn, Val x, Val count) {
  const int64_t width = 8 * size_of(x.dtype());
  const Val fits = in_range(count, width);
  if (fn == Fn::ShiftRight && is_signed(x.dtype())) return x >> select(fits, count, width - 1);
  return select(fits, fn == Fn::ShiftLeft ? x << count : x >> count, 0);
}

Val saturate(Val x, DType to) {
  const Val too_high = x >= std::ldexp(1.0, digits(to));
  const Val bounded = no_less_than(x, static_cast<double>(lowest_integer(to)));
  const Val whole =
      convert(select(too_high | is_nan(x), 0.0, bounded), is_storage_only(to) ? DType::I32 : to);
  return select(too_high, static_cast<int64_t>(highest_integer(to)), whole);
}

}  // namespace

Val apply_function(Fn fn, const std::vector<Val>& operands) {
  const Val a = operands[0];
  const Val b = operands.size() > 1 ? operands[1] : Val();
  switch (fn) {
    case Fn::Neg: return -a;
    case Fn::Abs: return abs(a);
    case Fn::Floor: return floor(a);
    case Fn::Ceil: return ceil(a);
    case Fn::Round: return round_to_even(a);
    case Fn::Sqrt: return sqrt(a);
    case Fn::Exp: return transcendental(fn, exp_f32, a);
    case Fn::Expm1: return transcendental(fn, expm1_f32, a);
    case Fn::Log: return transcendental(fn, log_f32, a);
    case Fn::Log1p: return transcendental(fn, log1p_f32, a);
    case Fn::Tanh: return transcendental(fn, tanh_f32, a);
    case Fn::Erf: return transcendental(fn, erf_f32, a);
    case Fn::Sin: return transcendental(fn, sin_f32, a);
    case Fn::Cos: return transcendental(fn, cos_f32, a);
    case Fn::Tan: return transcendental(fn, tan_f32, a);
    case Fn::Asin: return transcendental(fn, asin_f32, a);
    case Fn::Acos: return transcendental(fn, acos_f32, a);
    case Fn::Atan: return transcendental(fn, atan_f32, a);
    case Fn::Sinh: return transcendental(fn, sinh_f32, a);
    case Fn::Cosh: return transcendental(fn, cosh_f32, a);
    case Fn::Asinh: return transcendental(fn, asinh_f32, a);
    case Fn::Acosh: return transcendental(fn, acosh_f32, a);
    case Fn::Atanh: return transcendental(fn, atanh_f32, a);
    case Fn::Sigmoid:
      return a.dtype() == DType::F32 ? sigmoid_f32(a) : 1.0 / (1.0 + through_libm(Fn::Exp, -a));
    case Fn::Not: return ~a;
    case Fn::Add: return a + b;
    case Fn::Sub: return a - b;
    case Fn::Mul: return a * b;
    case Fn::Div: return divide(a, b);
    case Fn::Rem: return remainder(a, b);
    case Fn::Pow: return transcendental(fn, pow_f32, a, b);
    case Fn::Atan2: return transcendental(fn, atan2_f32, a, b);
    case Fn::Min: return extreme(no_more_than, a, b);
    case Fn::Max: return extreme(no_less_than, a, b);
    case Fn::And: return a & b;
    case Fn::Or: return a | b;
    case Fn::Xor: return a ^ b;
    case Fn::ShiftLeft:
    case Fn::ShiftRight: return shift(fn, a, b);
    case Fn::Equal: return a == b;
    case Fn::Less: return a < b;
    case Fn::LessEqual: return a <= b;
    case Fn::Select: break;
  }
  return select(a, b, operands[2]);
}

int instruction_count(Fn fn) {
  if (fn == Fn::Pow || fn == Fn::Tan) return 64;
  if ((fn >= Fn::Sin && fn <= Fn::Atanh) || fn == Fn::Atan2 || fn == Fn::Rem) return 32;
  if (fn >= Fn::Exp && fn <= Fn::Erf) return 16;
  return fn == Fn::Div || fn == Fn::Sqrt ? 4 : 1;
}

Val apply_cast(Val x, DType to) {
  if (is_storage_only(x.dtype())) x = decode(x);
  if (to == DType::Bool) return ~(x == 0);
  if (is_float(x.dtype()) && is_integer(to)) x = saturate(x, to);
  if (is_storage_only(to)) return encode(convert(x, is_float(to) ? DType::F32 : DType::I32), to);
  return widen(narrow(convert(x, widened(to)), to));
}

Val apply_bitcast(Val x, DType from, DType to) {
  return widen(reinterpret(from == DType::Bool ? convert(x, DType::U8) : narrow(x, from), to));
}

Val combine(Reduction reduction, Val accumulated, Val x) {
  switch (reduction) {
    case Reduction::Sum: return accumulated + x;
    case Reduction::Product: return accumulated * x;
    case Reduction::Min: return extreme(no_more_than, accumulated, x);
    case Reduction::Max: break;
  }
  return extreme(no_less_than, accumulated, x);
}

Val combine_lanes(Reduction reduction, Val vector) {
  for (int half = vector.lanes() / 2; half > 0; half /= 2) {
    vector = combine(reduction, part(vector, 0, half), part(vector, half, half));
  }
  return vector;
}

Val constant_element(Code& code, const Tensor& tensor, int64_t offset) {
  const DType dtype = tensor.dtype();
  const Tensor element(dtype, {}, tensor.data() + offset * size_of(dtype), nullptr);
  if (is_float(dtype) && !is_storage_only(dtype))
    return code.typed(element.doubles()[0], widened(dtype));
  int64_t bits = 0;
  std::memcpy(&bits, element.data(), size_of(dtype));
  return code.typed(bits, dtype);
}

}  // namespace kiln::cpu
