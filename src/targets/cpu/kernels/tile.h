#pragma once

#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {

// Results of a convolution, matmul or pool that are still in registers. The sums of an integer
// product may be i32 or f32, whichever type it has itself.
struct Tile {
  std::vector<std::vector<Val>> values;  // for each row, a vector for each of `columns`
  Val valid_rows;                        // at least 1; it may exceed the tile's
  Val first_column;
  std::vector<Lanes> columns;
};

// The position of a row of the tile.
using RowFinder = std::function<Expression(Val row)>;

// Runs the fused epilogue on a tile, and stores its results. `steps` is how many instructions went
// into each vector of the tile.
void finish_tile(Kernel& k, const Tile& tile, Value result, int64_t steps, const RowFinder& at_row);

}  // namespace kiln::cpu
