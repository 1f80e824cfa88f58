#pragma once

#include "targets/cpu/kernels/gemm.h"

namespace kiln::cpu {

// A matrix product in register tiles, with the lanes along its columns.
void emit_blocked_gemm(Kernel& k, const Gemm& gemm, const Fusion& fusion);

}  // namespace kiln::cpu
