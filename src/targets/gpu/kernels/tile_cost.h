#pragma once

#include <array>

#include "targets/gpu/kernels/tile.h"

// What a product costs in a tile: a sum of amounts of work and of waiting, each times its price.
namespace kiln::gpu {

struct Cost {
  // Nanoseconds for one unit: in threads, on tensor cores, and in warpgroups.
  std::array<float, 3> prices;
  double amount;
};

// `./dev bench tiles` fits the prices to measurements.
std::vector<Cost> costs(const Machine& machine, const Problem& p, const Tile& tile);
double nanoseconds(const Machine& machine, const Problem& p, const Tile& tile);

}  // namespace kiln::gpu
