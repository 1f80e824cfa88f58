#include "targets/cpu/code/formats.h"

#include <cmath>

#include "base/small_float.h"

namespace kiln::cpu {
namespace {

// Nothing here uses an instruction that a processor may lack.

constexpr int kNanBits = 0x7fc00000;
constexpr int kHalfOfLowestNormal = 1 << (kFractionBits - 1);  // as bits: the lowest F8E8M0

// Of a narrow float, given as its exponent and mantissa: the bits of the same finite f32.
Val widen_magnitude(Val magnitude, int mantissa_bits, int bias) {
  const Val normal =
      (magnitude << (kFractionBits - mantissa_bits)) + ((kExponentBias - bias) << kFractionBits);
  const Val subnormal = convert(magnitude, DType::F32) * std::ldexp(1.0, 1 - bias - mantissa_bits);
  return select(magnitude < (1 << mantissa_bits), bits_of(subnormal), normal);
}

// The reverse, as if the narrow float had no greatest exponent.
Val narrow_magnitude(Val size, int mantissa_bits, int bias) {
  const int dropped = kFractionBits - mantissa_bits;
  const Val bits = bits_of(size) - ((kExponentBias - bias) << kFractionBits);
  const Val normal = (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
  // Next to this power of two, the spacing of f32 is that of the subnormals, so adding it rounds.
  const int power = dropped + 1 - bias;
  const Val subnormal =
      bits_of(size + std::ldexp(1.0, power)) - ((power + kExponentBias) << kFractionBits);
  return select(size < std::ldexp(1.0, 1 - bias), subnormal, normal);
}

// The 16-bit floats keep the payload of a NaN, so that moving one changes no bit.
Val nan_mantissa(Val x, int mantissa_bits) {
  return no_less_than((bits_of(x) >> (kFractionBits - mantissa_bits)) & ((1 << mantissa_bits) - 1),
                      1);
}

Val widen_f16(Val bits) {
  const Val magnitude = bits & 0x7fff;
  const Val wide = widen_magnitude(magnitude, 10, 15);
  return from_bits(select(magnitude >= 0x7c00, wide | kInfinityBits, wide) | (bits & 0x8000) << 16);
}

Val narrow_f16(Val x) {
  const Val number = no_more_than(narrow_magnitude(abs(x), 10, 15), 0x7c00);
  return select(is_nan(x), nan_mantissa(x, 10) | 0x7c00, number) | ((bits_of(x) >> 16) & 0x8000);
}

Val narrow_bf16(Val x) {
  const Val bits = bits_of(x);
  const Val number = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return select(is_nan(x), ((bits >> 16) & 0xff80) | nan_mantissa(x, 7), number);
}

// These two follow SmallFloat's own.
Val decode_float(Val bits, const SmallFloat& format) {
  const Val magnitude = bits & ((1 << format.magnitude_bits()) - 1);
  Val wide = format.is_power_of_two()
                 ? no_less_than(magnitude << kFractionBits, kHalfOfLowestNormal)
                 : widen_magnitude(magnitude, format.mantissa_bits, format.bias);
  if (format.nan)
    wide = select((magnitude > format.highest) | (bits == *format.nan), kNanBits, wide);
  if (format.infinity) wide = select(magnitude == *format.infinity, kInfinityBits, wide);
  return from_bits(wide | (bits & format.sign_bit()) << (31 - format.magnitude_bits()));
}

Val encode_power_of_two(Val x, const SmallFloat& format) {
  const Val bits = bits_of(x);
  const Val nearest =
      select(bits < 3 * kHalfOfLowestNormal / 2, 0, (bits + kHalfOfLowestNormal) >> kFractionBits);
  return select((bits <= 0) | is_nan(x), format.overflow(), nearest);
}

Val encode_float(Val x, const SmallFloat& format) {
  if (format.is_power_of_two()) return encode_power_of_two(x, format);
  const Val sign = (bits_of(x) >> 31) & format.sign_bit();
  const Val magnitude = narrow_magnitude(abs(x), format.mantissa_bits, format.bias);
  Val bits = sign | select(magnitude > format.highest, format.overflow(), magnitude);
  if (!format.has_negative_zero()) bits = select(magnitude == 0, 0, bits);
  return select(is_nan(x), sign | format.nan.value_or(format.sign_bit()), bits);
}

}  // namespace

DType widened(DType stored) { return is_half(stored) ? DType::F32 : stored; }

Val widen(Val stored) {
  if (widened(stored.dtype()) == stored.dtype()) return stored;
  const Val bits = convert(reinterpret(stored, DType::U16), DType::I32);
  return stored.dtype() == DType::F16 ? widen_f16(bits) : from_bits(bits << 16);
}

Val narrow(Val x, DType stored) {
  if (widened(stored) == stored) return x;
  const Val bits = stored == DType::F16 ? narrow_f16(x) : narrow_bf16(x);
  return reinterpret(convert(bits, DType::U16), stored);
}

Val decode(Val stored) {
  const DType dtype = stored.dtype();
  const Val bits = convert(reinterpret(stored, DType::U8), DType::I32);
  if (is_float(dtype)) return decode_float(bits, small_float(dtype));
  const int64_t lowest = lowest_integer(dtype);
  return ((bits - lowest) & ((1 << bit_width(dtype)) - 1)) + lowest;
}

Val encode(Val x, DType stored) {
  const Val bits = is_float(stored) ? encode_float(x, small_float(stored)) : x;
  return reinterpret(convert(bits & ((1 << bit_width(stored)) - 1), DType::U8), stored);
}

}  // namespace kiln::cpu
