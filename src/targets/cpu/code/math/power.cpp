#include "targets/cpu/code/math.h"
#include "targets/cpu/code/math/common.h"

// The power is 2^(y log2 |x|), in f64. Its relative error is below 2^-28 before it is rounded to
// f32, so a result that is an f32 comes out exactly.
namespace kiln::cpu {
namespace {

constexpr double kLargest = std::numeric_limits<float>::max();

// Of an f32 that is not negative, as an f64.
Val wide_log2(Val x) {
  const auto [exponent, mantissa] = normalize(x);
  // Zero, infinity and NaN enter by the exponent. Their mantissa is some finite number.
  const Val finite = select(x == 0.0, -kInfinity, convert(exponent, DType::F32));
  const Val n = convert(select(x < kInfinity, finite, x), DType::F64);
  const Val m = convert(mantissa, DType::F64);
  const Val s = (m - 1.0) / (m + 1.0);
  const Val series = polynomial(
      s * s, {2.88539008179, 0.9617966732765, 0.5770835960141, 0.4116721200957, 0.3407402534574});
  return multiply_add(s, series, n);
}

// Of an f64, as an f32. The conversion overflows, or rounds to a denormal, by itself.
Val narrow_exp2(Val x) {
  constexpr double kShifter = kRoundingShiftF64 + 1023;  // with the bias of an f64's exponent
  const Val bounded = no_less_than(no_more_than(x, 200.0), -200.0);
  const Val shifted = bounded + kShifter;
  const Val rest = polynomial(bounded - (shifted - kShifter),
                              {1, 0.6931472028552, 0.2402264791361, 0.05550332470925,
                               0.009618437358973, 0.00133988744776, 0.0001535336170775});
  return convert(rest * reinterpret(reinterpret(shifted, DType::I64) << 52, DType::F64),
                 DType::F32);
}

Val is_whole(Val x) { return floor(x) == x; }

}  // namespace

Val pow_f32(Val x, Val y) {
  // The largest f32 does all that infinity does, and gives 1 for a base of -1.
  const Val bounded = no_less_than(no_more_than(y, kLargest), -kLargest);
  const Val logarithm = wide_log2(abs(x));
  const Val magnitude = narrow_exp2(logarithm * convert(bounded, DType::F64));

  const Val is_integer = is_whole(y);
  const Val is_odd = is_integer & ~is_whole(y * 0.5);
  const Val real = select(is_odd, times_sign_of(magnitude, x), magnitude);
  const Val is_complex = (x < 0.0) & (x > -kInfinity) & ~is_integer;
  return select((y == 0.0) | (x == 1.0), 1.0, select(is_complex, kNan, real));
}

}  // namespace kiln::cpu
