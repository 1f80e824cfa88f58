#pragma once

#include "targets/cpu/kernels/product.h"

namespace kiln::cpu {

// Of the matrix products that the config's algorithm makes of a layer.
Dim rows_of(const ProductConfig& config, const Gemm& gemm);

// On one core, at likely sizes.
double estimated_cycles(const ProductConfig& config, const Gemm& gemm, const Machine& machine);

}  // namespace kiln::cpu
