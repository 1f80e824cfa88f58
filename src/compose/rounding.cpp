#include "compose/rounding.h"

namespace kiln {

Expr round_half_up(const Expr& x) { return floor(x + 0.5); }

// Adding a half to every number would round up the one just below 0.5.
Expr round_half_away(const Expr& x) {
  const Expr nearest = round(x);
  return select(equal(abs(x - nearest), 0.5), select(x < 0, x - 0.5, x + 0.5), nearest);
}

}  // namespace kiln
