#pragma once

#include "targets/gpu/kernels/tile.h"

// What a product costs in a tile: a sum of amounts of work and of waiting, each times its price.
namespace kiln::gpu {

std::vector<double> amounts(const Machine& machine, const Problem& p, const Tile& tile);
double nanoseconds(const Machine& machine, const Problem& p, const Tile& tile);

}  // namespace kiln::gpu
