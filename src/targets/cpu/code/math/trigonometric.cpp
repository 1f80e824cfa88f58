#include "targets/cpu/code/math.h"
#include "targets/cpu/code/math/common.h"

// These work in f64. Next to a zero, the reduction cancels up to 52 bits. And a result that is
// rounded only once is never above 1, and is exactly 1 for the cosine of a small number.
namespace kiln::cpu {
namespace {

// Up to this, a count of quarter turns times the first part of pi is exact.
constexpr double kReducible = 0x1p24;
constexpr double kPiHigh = 0x1.921fb54p1;
constexpr double kPiLow = 1.984187159361081e-09;

// sin(x - half_turns * pi), negated if the lowest bit of `parity` is set.
Val reduced_sine(Val x, Val half_turns, Val parity) {
  const Val r = multiply_add(half_turns, -kPiLow, multiply_add(half_turns, -kPiHigh, x));
  const Val sine = r * polynomial(r * r, {1, -0.166666595504, 0.008333066245565,
                                          -0.0001980960286974, 2.605780575309e-06});
  const Val bits = reinterpret(sine, DType::I64) ^ (reinterpret(parity, DType::I64) << 63);
  return convert(reinterpret(bits, DType::F64), DType::F32);
}

Val sine(Val x) {
  const Val wide = convert(x, DType::F64);
  const Val shifted = multiply_add(wide, std::numbers::inv_pi, kRoundingShiftF64);
  return reduced_sine(wide, shifted - kRoundingShiftF64, shifted);
}

// cos x = (-1)^n sin(x - (n - 1/2) pi)
Val cosine(Val x) {
  const Val wide = convert(x, DType::F64);
  const Val shifted = multiply_add(wide, std::numbers::inv_pi, 0.5) + kRoundingShiftF64;
  return reduced_sine(wide, shifted - kRoundingShiftF64 - 0.5, shifted);
}

Val where_reducible(Val x, Val result, const char* name) {
  return libm_where(abs(x) > kReducible, result, name, x);
}

}  // namespace

Val sin_f32(Val x) { return where_reducible(x, sine(x), "sin"); }

Val cos_f32(Val x) { return where_reducible(x, cosine(x), "cos"); }

Val tan_f32(Val x) {
  const Val above = sine(x);
  return where_reducible(x, above / cosine(x), "tan");
}

}  // namespace kiln::cpu
