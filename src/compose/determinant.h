#pragma once

#include "ops/builder.h"

namespace kiln {

// Of each matrix in the last two axes, by elimination with partial pivoting.
Value determinant(Builder& b, Value x);

}  // namespace kiln
