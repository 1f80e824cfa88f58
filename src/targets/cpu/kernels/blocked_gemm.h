#pragma once

#include "targets/cpu/kernels/product.h"

namespace kiln::cpu {

// A matrix product in register tiles, with the lanes along its columns.
std::unique_ptr<BlockEmitter> blocked_gemm_emitter(Kernel& k, const ProductConfig& config);

}  // namespace kiln::cpu
