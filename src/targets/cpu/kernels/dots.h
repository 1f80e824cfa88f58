#pragma once

#include "targets/cpu/kernels/product.h"

// A matrix product with too few columns to fill a vector, as in a layer that predicts one mask.
// The lanes walk the depth instead, and are summed at the end.
namespace kiln::cpu {

std::unique_ptr<Emitter> dots_emitter(Kernel& k, const ProductConfig& config);

}  // namespace kiln::cpu
