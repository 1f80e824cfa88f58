#pragma once

#include "compose/expr.h"

// Rounding to whole numbers with other ties than those of round(), which go to the even one.
namespace kiln {

Expr round_half_up(const Expr& x);
Expr round_half_away(const Expr& x);  // from zero, as C's round()

}  // namespace kiln
