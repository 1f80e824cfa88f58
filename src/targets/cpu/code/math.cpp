#include "targets/cpu/code/math.h"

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
  // w is carried times `scale`, so that a tiny one is not flushed to zero on the way.
  double scale = 16;
  for (double& coefficient : p) coefficient *= scale;
  Val w = magnitude * polynomial(magnitude, p);
  for (int i = 0; i < 4; ++i, scale *= scale) w = w * (w + 2 * scale);
  return from_bits(bits_of(w / (w + k * scale)) |
                   (bits_of(x) & std::numeric_limits<int32_t>::min()));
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

// The coefficients here and in exp_factors() are minimax fits.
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
