#include "targets/cpu/code/math.h"

#include <initializer_list>
#include <iterator>
#include <limits>
#include <numbers>

#include "targets/cpu/code/code.h"

namespace kiln::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 23;
// The first part has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

using Coefficients = std::initializer_list<double>;  // the constant term first

Val polynomial(Val x, Coefficients coefficients) {
  auto next = std::rbegin(coefficients);
  Val sum = *next++;
  while (next != std::rend(coefficients)) sum = multiply_add(sum, x, *next++);
  return sum;
}

Val clamp(Val x, double limit) { return no_less_than(no_more_than(x, limit), -limit); }

// x * p(x^2) / q(x^2), for an odd function that reaches 1 in f32 before `flat`. The fits minimise
// the relative error, and rise above 1 at `flat`, so that the last clamp makes the ends exact.
Val saturating_ratio(Val x, double flat, Coefficients p, Coefficients q) {
  x = clamp(x, flat);
  const Val square = x * x;
  return clamp(x * polynomial(square, p) / polynomial(square, q), 1.0);
}

Val bits_of(Val x) { return reinterpret(x, DType::I32); }
Val from_bits(Val bits) { return reinterpret(bits, DType::F32); }

// These two use no denormal f32, which kernels flush, and no instruction that a processor may lack.
Val widen_f16(Val bits) {
  const Val magnitude = bits & 0x7fff;
  const Val rebias = select(magnitude >= 0x7c00, (255 - 31) << 23, (127 - 15) << 23);
  const Val normal = (magnitude << 13) + convert(rebias, DType::I32);
  const Val subnormal = bits_of(convert(magnitude, DType::F32) * 0x1p-24);
  return from_bits(select(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
}

Val narrow_f16(Val x) {
  const Val magnitude = bits_of(abs(x));
  const Val rounded = (magnitude - ((127 - 15) << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  // Next to 0.5, the spacing of f32 is that of f16's subnormals, so the addition rounds.
  const Val subnormal = bits_of(abs(x) + 0.5) - 0x3f000000;
  const Val finite = select(abs(x) < 0x1p-14, subnormal, no_more_than(rounded, 0x7c00));
  return select(is_nan(x), 0x7e00, finite) | ((bits_of(x) >> 16) & 0x8000);
}

Val narrow_bf16(Val x) {
  const Val bits = bits_of(x);
  return select(is_nan(x), 0x7fc0, (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

// Two factors of e^(sign * x). With sign * x = n ln 2 + r, they are 2^(n-1) and 2 e^r. Halving the
// power lets n reach 128, where the product overflows by itself, and at the lower limit the power's
// bits spell zero.
std::pair<Val, Val> exp_factors(Val x, double sign) {
  x = no_less_than(no_more_than(x, sign > 0 ? 89.0 : 87.5), sign > 0 ? -87.5 : -89.0);
  // Adding this rounds to an integer, and leaves n - 1 with the exponent's bias in the low bits.
  constexpr double kShifter = 0x1.8p23 + 126;
  const Val shifted = multiply_add(x, sign * std::numbers::log2e, kShifter);
  const Val n = shifted - kShifter;
  const Val signed_r = multiply_add(n, -sign * kLn2Low, multiply_add(n, -sign * kLn2High, x));
  return {from_bits(bits_of(shifted) << kFractionBits),
          polynomial(signed_r, {2, sign * 1.9999994, 0.999982953, sign * 0.333352745, 0.0837962627,
                                sign * 0.016580591})};
}

}  // namespace

Val exp_f32(Val x) {
  const auto [power, rest] = exp_factors(x, 1);
  return power * rest;
}

Val sigmoid_f32(Val x) {
  const auto [power, rest] = exp_factors(x, -1);
  return 1.0 / multiply_add(power, rest, 1.0);
}

Val log_f32(Val x) {
  // x = 2^n * m with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
  constexpr int kSqrtHalfBits = 0x3f3504f3;
  const Val exponent = (bits_of(x) - kSqrtHalfBits) >> kFractionBits;
  const Val m = from_bits(bits_of(x) - (exponent << kFractionBits));
  const Val s = (m - 1.0) / (m + 1.0);
  const Val log_m = s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Val n = convert(exponent, DType::F32);
  const Val result = multiply_add(n, kLn2High, multiply_add(n, kLn2Low, log_m));
  const Val outside = select(x == 0.0, -kInfinity, sqrt(x));  // NaN below zero, and infinity as is
  return select((x > 0.0) & (x < kInfinity), result, outside);
}

Val tanh_f32(Val x) {
  return saturating_ratio(x, 10.0, {1, 0.133810148, 0.00349557609, 2.06088826e-05, 1.33543807e-08},
                          {1, 0.467143297, 0.0258769356, 0.000328561495, 7.77644402e-07});
}

Val erf_f32(Val x) {
  return saturating_ratio(
      x, 4.25,
      {1.12837911, 0.193547443, 0.0531020276, 0.00388343842, 0.000284566748, 1.98674661e-06},
      {1, 0.504859507, 0.115350954, 0.0152074397, 0.0011855918, 3.74198498e-05});
}

DType widened(DType stored) {
  return stored == DType::F16 || stored == DType::BF16 ? DType::F32 : stored;
}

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

}  // namespace kiln::cpu
