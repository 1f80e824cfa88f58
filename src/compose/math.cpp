#include "compose/math.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/constant.h"

namespace kiln {
namespace {

// How many binary digits the magnitudes of these integers may have.
int digits_in(const Expr& x) {
  const Tensor* known = constant_of(x);
  if (known == nullptr) return digits(x.dtype());
  uint64_t all = 0;
  for (const int64_t n : known->integers()) {
    const auto bits = static_cast<uint64_t>(n);
    all |= n < 0 && is_signed(x.dtype()) ? -bits : bits;
  }
  return static_cast<int>(std::bit_width(all));
}

// Squares and multiplies, from the exponent's highest bit down.
Expr integer_power(const Expr& base, const Expr& exponent) {
  const auto factor = [&](int bit) {
    const Expr is_set = (Expr::apply(Fn::ShiftRight, {exponent, bit}) & 1).cast(DType::Bool);
    return select(is_set, base, 1);
  };
  int bit = std::max(digits_in(exponent) - 1, 0);
  Expr result = factor(bit);
  while (bit > 0) result = result * result * factor(--bit);
  // The powers of 1 and -1 depend only on the lowest bit, which a negative exponent has too.
  return select(exponent < 0, select(equal(abs(base), 1), result, 0), result);
}

}  // namespace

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
  if (is_integer(base.dtype()) && is_integer(exponent.dtype()))
    return integer_power(base, exponent);
  Expr x = as_real(base);
  // A rounded exponent might turn from odd to even.
  if (is_integer(exponent.dtype()) && digits_in(exponent) > digits(x.dtype()))
    x = x.cast(DType::F64);
  const Expr y = exponent.cast(x.dtype());
  const Expr real = Expr::apply(Fn::Pow, {x, y});
  if (!is_integer(base.dtype())) return real.cast(base.dtype());

  // What does not fit saturates, as any float does. The largest bases round up to the limit.
  const Expr count = clamp(y, 0, 63).cast(DType::I8);
  const Expr fits = (abs(real) < std::ldexp(1, digits(base.dtype()))) | equal(y, 1);
  return select(equal(y, count.cast(y.dtype())) & fits, integer_power(base, count),
                real.cast(base.dtype()));
}

Expr able_to_hold(const Expr& x, std::initializer_list<double> numbers) {
  const auto is_held = [&](double number) {
    return number == std::trunc(number) &&
           number >= static_cast<double>(lowest_integer(x.dtype())) &&
           number < std::ldexp(1, digits(x.dtype()));
  };
  return is_integer(x.dtype()) && std::ranges::all_of(numbers, is_held) ? x : as_real(x);
}

Expr leaky_relu(const Expr& x, const Expr::Operand& slope) { return select(x < 0, x * slope, x); }

Expr elu(const Expr& x, double alpha) { return select(x < 0, expm1(x) * alpha, x); }

// Spelled so that exp() cannot overflow.
Expr softplus(const Expr& x) { return max(x, 0) + log1p(exp(-abs(x))); }

Expr softsign(const Expr& x) { return x / (abs(x) + 1); }

Expr hard_swish(const Expr& x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Expr mish(const Expr& x) { return x * tanh(softplus(x)); }

Expr gelu(const Expr& x) { return x * 0.5 * (erf(x * (1 / std::numbers::sqrt2)) + 1); }

// (1 + tanh(y)) / 2 is sigmoid(2 y), which loses no digits where it is small.
Expr tanh_gelu(const Expr& x) {
  return x * sigmoid((x + x * x * x * 0.044715) * std::sqrt(8 / std::numbers::pi));
}

}  // namespace kiln
