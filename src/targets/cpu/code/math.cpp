#include "targets/cpu/code/math.h"

#include <initializer_list>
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

}  // namespace kiln::cpu
