#pragma once

#include "targets/cpu/kernels/product.h"

// 3x3 convolutions of stride 1, by Winograd's F(m x m, 3 x 3).
namespace kiln::cpu {

// The tiles of a result: along the batch, down and across.
Shape tile_grid(const Shape& result, int m);

// Whether it is as accurate as it must be with these constant weights.
bool suits_winograd(int m, const View& weights);

std::vector<View> pack_winograd(const ProductConfig& config, const View& weights);
std::unique_ptr<BlockEmitter> winograd_emitter(Kernel& k, const ProductConfig& config);

}  // namespace kiln::cpu
