#pragma once

#include "compose/expr.h"

// Pointwise functions that are no primitives.
namespace kiln {

Expr is_nan(const Expr& x);
Expr is_finite(const Expr& x);
Expr sign(const Expr& x);
Expr floor_mod(const Expr& a, const Expr::Operand& divisor);  // has the sign of the divisor
Expr power(const Expr& base, const Expr& exponent);           // of any types; has that of the base

Expr leaky_relu(const Expr& x, const Expr::Operand& slope);
Expr elu(const Expr& x, double alpha);
Expr softplus(const Expr& x);
Expr gelu(const Expr& x);
Expr tanh_gelu(const Expr& x);

}  // namespace kiln
