#pragma once

#include "compose/expr.h"

// Pointwise functions that are no primitives.
namespace kiln {

Expr is_nan(const Expr& x);
Expr is_finite(const Expr& x);
Expr is_infinite(const Expr& x);
Expr sign(const Expr& x);
Expr erfc(const Expr& x);  // 1 - erf(x), but precise where that is tiny
Expr floor_div(const Expr& a, const Expr& b);
Expr floor_mod(const Expr& a, const Expr::Operand& divisor);  // has the sign of the divisor

// Of any types; has that of the base. Whole powers of integers are exact. With an integer exponent
// they wrap, and a negative one gives 1 / base^-exponent in integer division.
Expr power(const Expr& base, const Expr& exponent);

// `x` in the type for a formula that adds or multiplies by `numbers`: as_real(x), unless it is an
// integer type that holds them all, since f64 lacks digits for the longest.
Expr able_to_hold(const Expr& x, std::initializer_list<double> numbers);

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

Expr leaky_relu(const Expr& x, const Expr::Operand& slope);
Expr elu(const Expr& x, double alpha);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr hard_swish(const Expr& x);
Expr mish(const Expr& x);
Expr gelu(const Expr& x);
Expr tanh_gelu(const Expr& x);

}  // namespace kiln
