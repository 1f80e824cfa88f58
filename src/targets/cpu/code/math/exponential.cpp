#include <cmath>

#include "targets/cpu/code/math.h"
#include "targets/cpu/code/math/common.h"

namespace kiln::cpu {
namespace {

// sign * x = n ln 2 + sign * r, where |r| is at most ln 2 / 2.
struct Reduced {
  Val exponent;  // whose low bits are n + `offset`
  Val r;
};

enum class Accuracy : uint8_t { Full, Rough };

Reduced reduce(Val x, double sign, int offset, Accuracy accuracy = Accuracy::Full) {
  const double shifter = kRoundingShift + offset;
  const Val shifted = multiply_add(x, sign * std::numbers::log2e, shifter);
  const Val n = shifted - shifter;
  if (accuracy == Accuracy::Rough)
    return {bits_of(shifted), multiply_add(n, -sign * std::numbers::ln2, x)};
  return {bits_of(shifted), multiply_add(n, -sign * kLn2Low, multiply_add(n, -sign * kLn2High, x))};
}

// 2 e^(sign * r)
Val twice_exp(Val r, double sign, Accuracy accuracy = Accuracy::Full) {
  if (accuracy == Accuracy::Rough)
    return polynomial(r, {1.9998559, sign * 2.0003289, 1.0099347, sign * 0.33133469});
  return polynomial(
      r, {2, sign * 1.9999994, 0.999982953, sign * 0.333352745, 0.0837962627, sign * 0.016580591});
}

// (e^x - 1) / 4, for x from -20 up. It is finite until sinh and cosh have overflowed.
Val quarter_expm1(Val x) {
  const auto [exponent, r] = reduce(no_more_than(x, 89.5), 1, kExponentBias - 2);
  const Val tail =
      polynomial(r, {0.49999997, 0.166665465, 0.0416674353, 0.00836625881, 0.00138706458});
  const Val power = from_bits(exponent << kFractionBits);
  return multiply_add(power, multiply_add(r * r, tail, r), power - 0.25);
}

// For a function that is x near zero, where a quarter of x might lose digits, or its sign.
Val unless_tiny(Val x, Val result) { return select(abs(x) < 0x1p-25, x, result); }

// 1 / (1 + e^-x), scaled down above and below, so that e^-x overflows only once the result is 0.
Val sigmoid(Val x, Accuracy accuracy) {
  constexpr int kShift = 32;
  const double one = std::ldexp(1.0, -kShift);
  const auto [exponent, r] =
      reduce(no_less_than(no_more_than(x, 30.0), -111.2), -1, kExponentBias - 1 - kShift, accuracy);
  const Val rest = twice_exp(r, -1, accuracy);
  return one / multiply_add(from_bits(exponent << kFractionBits), rest, one);
}

}  // namespace

// The power of two is applied in halves, so that the last product overflows, or rounds to a
// denormal, by itself. At the lower limit the bits of both spell zero, so that a masked score does
// not take the processor's slow path for an underflow.
Val exp_f32(Val x) {
  const auto [exponent, r] =
      reduce(no_less_than(no_more_than(x, 89.0), -175.4), 1, 2 * kExponentBias - 1);
  const Val rest = twice_exp(r, 1);
  const Val half = (exponent << (kFractionBits - 1)) & kInfinityBits;
  return rest * from_bits(half) * from_bits((exponent << kFractionBits) - half);
}

Val expm1_f32(Val x) { return unless_tiny(x, quarter_expm1(no_less_than(x, -20.0)) * 4.0); }

Val sigmoid_f32(Val x) { return sigmoid(x, Accuracy::Full); }
Val rough_sigmoid_f32(Val x) { return sigmoid(x, Accuracy::Rough); }

// With m = e^|x| - 1, it is (m + m / (m + 1)) / 2, in which nothing cancels.
Val sinh_f32(Val x) {
  const Val q = quarter_expm1(abs(x));
  return unless_tiny(x, times_sign_of(multiply_add(q / (q + 0.25), 0.5, q + q), x));
}

Val cosh_f32(Val x) {
  const Val half_exp = multiply_add(quarter_expm1(abs(x)), 2.0, 0.5);
  // The bound keeps the quotient from being a denormal, which is slow.
  return half_exp + 0.25 / no_more_than(half_exp, 0x1p64);
}

}  // namespace kiln::cpu
