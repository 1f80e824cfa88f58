#include "targets/cpu/code/math.h"
#include "targets/cpu/code/math/common.h"

namespace kiln::cpu {
namespace {

constexpr int kOneBits = kExponentBias << kFractionBits;
// From here on, asinh and acosh are log(2 x), and need no square, which could overflow.
constexpr double kLarge = 0x1p30;

// log(2^n (1 + f)), for an f that normalising has left. The second factor is 2 atanh(f / (2 + f)).
Val log_of_parts(Val n, Val f) {
  const Val s = f / multiply_add(f, 0.5, 1.0);
  const Val z = s * s;
  const Val rest =
      multiply_add(s, z * polynomial(z, {0.0833334699, 0.0124929929, 0.00233367691}), s);
  // Negated twice, so that n = 0 adds -0, which leaves either zero as it is.
  return multiply_add(convert(-n, DType::F32), -std::numbers::ln2, rest);
}

// `result`, or the logarithm of `x` where that is not finite.
Val where_finite(Val x, Val result) {
  const Val nan_if_negative = from_bits(bits_of(x) | (bits_of(x) >> 31));
  return select((x > 0.0) & (x < kInfinity), result, select(x == 0.0, -kInfinity, nan_if_negative));
}

// log(2^doublings (1 + x)). The rounded 1 + x gives only the exponent.
Val scaled_log1p(Val x, Val doublings) {
  const Val sum = x + 1.0;
  const Val n = normalize_normal(sum).exponent;
  const Val step = n << kFractionBits;
  const Val scaled_one = from_bits(no_less_than(kOneBits - step, 0));
  const Val f = from_bits(bits_of(x) - step) - (1.0 - scaled_one);
  return where_finite(sum, log_of_parts(n + doublings, f));
}

// log(1 + excess), which is log(2 x) for a large x.
Val inverse_hyperbolic(Val x, Val excess) {
  const Val is_large = x > kLarge;
  return scaled_log1p(select(is_large, x, excess), convert(is_large, DType::I32));
}

}  // namespace

Val log_f32(Val x) {
  const auto [n, mantissa] = normalize(x);
  return where_finite(x, log_of_parts(n, mantissa - 1.0));
}

Val log1p_f32(Val x) { return scaled_log1p(x, 0); }

Val asinh_f32(Val x) {
  const Val a = abs(x);
  const Val square = a * a;
  return times_sign_of(inverse_hyperbolic(a, a + square / (sqrt(square + 1.0) + 1.0)), x);
}

Val acosh_f32(Val x) {
  const Val above_one = x - 1.0;
  return select(x < 1.0, kNan, inverse_hyperbolic(x, above_one + sqrt(above_one * (x + 1.0))));
}

Val atanh_f32(Val x) {
  const Val a = abs(x);
  return times_sign_of(log1p_f32((a + a) / (1.0 - a)) * 0.5, x);
}

}  // namespace kiln::cpu
