#include "compose/math.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace kiln {

Expr is_nan(const Expr& x) { return !equal(x, x); }

Expr is_finite(const Expr& x) { return abs(x) < HUGE_VAL; }

Expr is_infinite(const Expr& x) { return equal(abs(x), HUGE_VAL); }

Expr sign(const Expr& x) {
  if (!is_signed(x.dtype())) return min(x, 1);
  return select(x > 0, 1, select(x < 0, -1, x));
}

// The tail is Laplace's continued fraction, exp(-x^2) / sqrt(pi) / (x + 0.5 / (x + 1 / (x + ...))).
// Its numerator and denominator are kept apart, so that it takes one division.
Expr erfc(const Expr& x) {
  const bool is_double = x.dtype() == DType::F64;
  const Expr t = min(x, is_double ? 28 : 11);  // past these, the result underflows
  Expr above = t + 1.5;                        // near what the terms that are left out come to
  Expr below = x.like(1);
  for (int term = is_double ? 48 : 14; term > 0; --term)
    below = std::exchange(above, t * above + below * (term / 2.0));
  const Expr tail = exp(-t * t) * (below / above * std::numbers::inv_sqrtpi);
  return select(x > (is_double ? 2 : 1.5), tail, 1 - erf(x));
}

Expr floor_div(const Expr& a, const Expr& b) {
  if (is_float(a.dtype())) return floor(a / b);
  if (!is_signed(a.dtype())) return a / b;
  const Expr rest = a % b;
  const Expr quotient = a / b;
  return select(equal(rest, 0) | equal(rest < 0, b < 0), quotient, quotient - 1);
}

Expr floor_mod(const Expr& a, const Expr::Operand& divisor) {
  const Expr b = a.like(divisor);
  const Expr rest = a % b;
  if (!is_signed(a.dtype())) return rest;
  const Expr is_zero = equal(rest, 0);
  const Expr result = select(is_zero | equal(rest < 0, b < 0), rest, rest + b);
  if (!is_float(a.dtype())) return result;
  return select(is_zero, select(b < 0, a.like(-0.0), 0), result);
}

Expr power(const Expr& base, const Expr& exponent) {
  const Expr real = as_real(base);
  return Expr::apply(Fn::Pow, {real, exponent.cast(real.dtype())}).cast(base.dtype());
}

Expr leaky_relu(const Expr& x, const Expr::Operand& slope) { return select(x < 0, x * slope, x); }

Expr elu(const Expr& x, double alpha) { return select(x < 0, expm1(x) * alpha, x); }

// Spelled so that exp() cannot overflow.
Expr softplus(const Expr& x) { return max(x, 0) + log1p(exp(-abs(x))); }

Expr softsign(const Expr& x) { return x / (abs(x) + 1); }

Expr gelu(const Expr& x) { return x * 0.5 * (erf(x * (1 / std::numbers::sqrt2)) + 1); }

// (1 + tanh(y)) / 2 is sigmoid(2 y), which loses no digits where it is small.
Expr tanh_gelu(const Expr& x) {
  return x * sigmoid((x + x * x * x * 0.044715) * std::sqrt(8 / std::numbers::pi));
}

}  // namespace kiln
