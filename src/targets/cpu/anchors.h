#pragma once

#include "targets/cpu/generator.h"

namespace kiln::cpu {

// Lays out the operands of a convolution, matmul or pool, and adds its kernel.
void lower_anchor(CpuGenerator& generator, ProgramBuilder& steps, const Fusion& fusion);

}  // namespace kiln::cpu
