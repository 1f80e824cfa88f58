#include "targets/cpu/code/math.h"

#include <cmath>
#include <iterator>
#include <limits>
#include <numbers>

#include "targets/cpu/code/code.h"
#include "targets/cpu/code/formats.h"

namespace kiln::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The first part has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

using Coefficients = std::vector<double>;  // the constant term first

Val polynomial(Val x, const Coefficients& coefficients) {
  auto next = std::rbegin(coefficients);
  Val sum = *next++;
  while (next != std::rend(coefficients)) sum = multiply_add(sum, x, *next++);
  return sum;
}

// An odd function that reaches 1 in f32 before `flat`, as w / (w + k) with w = (1 + |x| p(|x|))^16
// - 1. In this form it keeps its digits both near zero and in its distance from 1, which a GELU
// takes.
Val saturating(Val x, double flat, double k, Coefficients p) {
  const Val magnitude = no_more_than(abs(x), flat);
  // w is carried times `scale`, so that a tiny one loses no digits on the way.
  double scale = 16;
  for (double& coefficient : p) coefficient *= scale;
  Val w = magnitude * polynomial(magnitude, p);
  for (int i = 0; i < 4; ++i, scale *= scale) w = w * (w + 2 * scale);
  return from_bits(bits_of(w / (w + k * scale)) |
                   (bits_of(x) & std::numeric_limits<int32_t>::min()));
}

// With sign * x = n ln 2 + r, e^(sign * x) is 2^(n-1) times 2 e^r.
struct ExpParts {
  Val exponent;  // whose low bits are n + `offset`
  Val rest;      // 2 e^r
};

ExpParts exp_parts(Val x, double sign, int offset) {
  const double shifter = kRoundingShift + offset;
  const Val shifted = multiply_add(x, sign * std::numbers::log2e, shifter);
  const Val n = shifted - shifter;
  const Val signed_r = multiply_add(n, -sign * kLn2Low, multiply_add(n, -sign * kLn2High, x));
  return {bits_of(shifted),
          polynomial(signed_r, {2, sign * 1.9999994, 0.999982953, sign * 0.333352745, 0.0837962627,
                                sign * 0.016580591})};
}

}  // namespace

// The power of two is applied in halves, so that the last product overflows, or rounds to a
// denormal, by itself. At the lower limit the bits of both spell zero, so that a masked score does
// not take the processor's slow path for an underflow.
Val exp_f32(Val x) {
  const auto [exponent, rest] =
      exp_parts(no_less_than(no_more_than(x, 89.0), -175.4), 1, 2 * kExponentBias - 1);
  const Val half = (exponent << (kFractionBits - 1)) & kInfinityBits;
  return rest * from_bits(half) * from_bits((exponent << kFractionBits) - half);
}

// 1 / (1 + e^-x), scaled down above and below, so that e^-x overflows only once the result is 0.
Val sigmoid_f32(Val x) {
  constexpr int kShift = 32;
  const double one = std::ldexp(1.0, -kShift);
  const auto [exponent, rest] =
      exp_parts(no_less_than(no_more_than(x, 30.0), -111.2), -1, kExponentBias - 1 - kShift);
  return one / multiply_add(from_bits(exponent << kFractionBits), rest, one);
}

Val log_f32(Val x) {
  // x = 2^n * m with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
  constexpr int kSqrtHalfBits = 0x3f3504f3;
  // The bits of a denormal count steps of 2^-149.
  const Val is_denormal = x < 0x1p-126;
  const Val bits = bits_of(select(is_denormal, convert(bits_of(x), DType::F32), x));
  const Val exponent = (bits - kSqrtHalfBits) >> kFractionBits;
  const Val m = from_bits(bits - (exponent << kFractionBits));
  const Val s = (m - 1.0) / (m + 1.0);
  const Val log_m = s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Val n = convert(select(is_denormal, exponent - 149, exponent), DType::F32);
  const Val result = multiply_add(n, kLn2High, multiply_add(n, kLn2Low, log_m));
  const Val outside = select(x == 0.0, -kInfinity, sqrt(x));  // NaN below zero, and infinity as is
  return select((x > 0.0) & (x < kInfinity), result, outside);
}

// The coefficients here and in exp_parts() are minimax fits.
Val tanh_f32(Val x) {
  return saturating(
      x, 9.5, 2,
      {0.125, 0.00781250559, 0.000325505272, 1.01886508e-05, 2.47019813e-07, 6.74199319e-09});
}

Val erf_f32(Val x) {
  return saturating(x, 4.0, 1,
                    {0.0705237016, 0.0422750786, 0.00929262117, 0.000129812921, 0.000268947362,
                     6.96521602e-05, -1.54852969e-05, 2.83065447e-06});
}

}  // namespace kiln::cpu
