#pragma once

#include <string>

#include "targets/gpu/kernels/epilogue.h"
#include "targets/gpu/kernels/matrix.h"

namespace kiln::gpu {

// Each of `left`'s matrices times the transpose of one of `right`'s.
struct Product {
  Matrix left;
  Matrix right;
  Destination destination;

  DType dtype() const { return destination.result.dtype(); }
};

// How a product is shared out. A work-group computes a tile of the result, `depth` terms at a step.
struct Tile {
  bool on_tensor_cores;
  int rows;
  int columns;
  int depth;
  int part_rows;  // whose sums one thread keeps in registers, or on tensor cores one warp
  int part_columns;
  // A small result has too few tiles to fill a device, so its depth is shared out too:
  int slices = 1;   // among the threads of a group,
  int cluster = 1;  // and among the groups of a cluster.
  int stages = 1;   // how many steps' operands local memory holds
  // On Hopper four warps can share a part, whose operands the tensor cores then read themselves.
  bool in_warpgroups = false;

  int part_threads() const { return in_warpgroups ? 4 * kWarp : on_tensor_cores ? kWarp : 1; }
  int parts() const { return rows / part_rows * (columns / part_columns); }
  int threads() const { return parts() * slices * part_threads(); }
  Dim steps(const Dim& total_depth) const { return ceil_div(total_depth, depth * cluster); }

  // Rows in local memory are padded, so that those read together lie in different banks.
  int padding() const { return on_tensor_cores ? 8 : 4; }
  int depth_pitch() const { return in_warpgroups ? depth : depth + padding(); }
  int sums_pitch() const { return columns + padding(); }
  int64_t local_bytes(DType dtype) const;
};

std::string to_string(const Tile& tile);  // "64x32x16", with any sharing of the depth

// The tile that a model of the machine finds fastest.
Tile choose_tile(const Context& context, const Product& product);

}  // namespace kiln::gpu
