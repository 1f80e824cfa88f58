#pragma once

#include "targets/gpu/generator.h"

namespace kiln::gpu {

// Lays out the operands of a convolution, matmul, pool or attention, and adds its kernel.
void lower_anchor(GpuGenerator& generator, ProgramBuilder& steps, const Fusion& fusion);

}  // namespace kiln::gpu
