#pragma once

#include "targets/cpu/kernels/product.h"
#include "targets/cpu/kernels/winograd/tile.h"

// 3x3 convolutions of stride 1 or 2, and long ones of one axis, by Winograd's F(m, 3).
namespace kiln::cpu {

WinogradTile tile_of(const ProductConfig& config);

// Whether it is as accurate as it must be with these constant weights.
bool suits_winograd(int m, const View& weights);

std::vector<View> pack_winograd(const ProductConfig& config, const Gemm& gemm);
std::unique_ptr<BlockEmitter> winograd_emitter(Kernel& k, const ProductConfig& config);

}  // namespace kiln::cpu
