#pragma once

#include "compose/expr.h"

namespace kiln {

// x / (bias + alpha * s) ^ beta, where s sums the squares of `size` neighbours on axis 1. An even
// size reaches further forward.
Expr local_response_norm(const Expr& x, int64_t size, double bias, double alpha, double beta);

// Batch norm with known statistics, as shifts and a scale, which fold into a convolution.
Expr batch_norm(const Expr& x, const Expr& scale, const Expr& bias, const Expr& mean,
                const Expr& variance, double epsilon);

}  // namespace kiln
