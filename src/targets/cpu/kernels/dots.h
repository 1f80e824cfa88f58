#pragma once

#include "targets/cpu/kernels/gemm.h"

// A matrix product with too few columns to fill a vector, as in a layer that predicts one mask.
// The lanes walk the depth instead, and are summed at the end.
namespace kiln::cpu {

bool prefers_dots(const Machine& machine, const Gemm& gemm);
void emit_dots(Kernel& k, const Gemm& gemm, const Fusion& fusion);

}  // namespace kiln::cpu
