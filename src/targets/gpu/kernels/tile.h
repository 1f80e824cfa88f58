#pragma once

#include <string>

#include "targets/gpu/kernels/epilogue.h"
#include "targets/gpu/kernels/matrix.h"

namespace kiln::gpu {

// Tensor cores multiply squares of this side, each of which so many threads hold together.
inline constexpr int kFragment = 16;
inline constexpr int kFragmentThreads = 32;
inline constexpr int kWarpgroup = 4;  // warps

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

  int part_threads() const {
    return (in_warpgroups ? kWarpgroup : 1) * (on_tensor_cores ? kFragmentThreads : 1);
  }
  int parts() const { return rows / part_rows * (columns / part_columns); }
  int threads() const { return parts() * slices * part_threads(); }
  int shares() const { return slices * cluster; }

  // Rows in local memory are padded, so that those read together lie in different banks.
  int padding() const { return on_tensor_cores ? 8 : 4; }
  int depth_pitch() const { return in_warpgroups ? depth : depth + padding(); }
  int sums_pitch() const { return on_tensor_cores ? columns | 16 : columns + padding(); }
  // What passes through local memory for shares to be added up.
  int64_t shared_sums() const { return shares() > 1 ? int64_t{slices} * rows * sums_pitch() : 0; }
  int64_t local_bytes(DType dtype) const;
};

std::string to_string(const Tile& tile);  // "64x32x16 in 4x4", with any sharing of the depth

// All about a product that its speed depends on, at the sizes that it is likely to have.
struct Problem {
  bool on_tensor_cores;
  DType dtype;
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int left_width;  // of one access, or 1 if it passes through registers an element at a time
  int right_width;
  int64_t taps;       // of a convolution's window
  int operations;     // of the epilogue, in instructions for each element
  int bytes_per_sum;  // that the epilogue reads and writes
  bool is_depth_fixed;
  int packed_bits;  // of a quantised weight, or 0

  int64_t steps(const Tile& tile) const;
  int64_t accesses(const Tile& tile) const;  // that each thread makes at a step
};

Problem problem_of(const Context& context, const Product& product);
std::string layer_name(const Machine& machine, const Problem& p);  // under which it is tuned

// Roughly, those that a thread needs for its sums, and for operands on their way.
int64_t registers(const Problem& p, const Tile& tile);

std::vector<Tile> candidates(const Machine& machine, const Problem& p);
// The fastest first, but so that tuning tries different ones, each size and kind once before any
// variant of it.
std::vector<Tile> ranked_tiles(const Machine& machine, const Problem& p);
// The one that tuning picks, or else the first.
Tile choose_tile(const Context& context, const Problem& p);

}  // namespace kiln::gpu
