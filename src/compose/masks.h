#pragma once

#include "compose/expr.h"

// Masks that come from comparing positions.
namespace kiln {

// For each element of a matrix, the i64 number of its diagonal: its column minus its row.
Expr diagonal_numbers(Builder& b, const Dim& rows, const Dim& columns);

// Has a new `axis` of `depth` Bools, which are true at the position that `indices` (i64) gives.
Expr one_hot(const Expr& indices, const Dim& depth, int axis);

}  // namespace kiln
