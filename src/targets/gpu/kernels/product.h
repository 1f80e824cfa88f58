#pragma once

#include "targets/gpu/kernels/tile.h"

namespace kiln::gpu {

// A matmul, or a convolution as one, tiled through local memory, with its epilogue.
void emit_product(Kernel& k, const Product& product);

}  // namespace kiln::gpu
