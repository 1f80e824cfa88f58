#pragma once

#include "compose/expr.h"

namespace kiln::tf {

// To TensorFlow a negative index is an error, but the primitives would count it from the end. So it
// is moved to before the start of its axis, whose size is in `sizes`.
Value strict(Builder& b, Value indices, const Expr::Operand& sizes);

}  // namespace kiln::tf
