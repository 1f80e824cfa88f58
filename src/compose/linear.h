#pragma once

#include "ops/builder.h"

namespace kiln {

// As numpy's matmul: a vector is a row on the left and a column on the right.
Value matrix_product(Builder& b, Value left, Value right);

// Swaps the last two axes, which must exist.
Value transpose_matrices(Builder& b, Value x);

}  // namespace kiln
