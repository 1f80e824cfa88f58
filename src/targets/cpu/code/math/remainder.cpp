#include "targets/cpu/code/math.h"
#include "targets/cpu/code/math/common.h"

namespace kiln::cpu {

// A quotient of f32 that is not whole is 2^-24 or more from the next integer. Up to 2^28, f64 does
// not round it to that integer, and holds its floor times the divisor exactly.
Val fmod_f32(Val x, Val y) {
  const Val dividend = abs(x);
  const Val divisor = abs(y);
  const Val a = convert(dividend, DType::F64);
  const Val b = convert(divisor, DType::F64);
  const Val rest = convert(multiply_add(floor(a / b), -b, a), DType::F32);
  // An infinite divisor times its quotient of 0 would be NaN.
  const Val result = times_sign_of(select(dividend < divisor, dividend, rest), x);
  return libm_where(dividend > divisor * 0x1p28, result, "fmod", x, y);
}

}  // namespace kiln::cpu
