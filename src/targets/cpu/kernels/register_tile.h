#pragma once

#include "targets/cpu/kernels/arithmetic.h"

// The innermost loop of every matrix product.
namespace kiln::cpu {

// A block of results that fits in registers.
struct TileShape {
  int rows;
  int vectors;
};

// Each width that fits, at its best height. The first takes the fewest cycles over such a result.
std::vector<TileShape> rank_tiles(const Machine& machine, DType dtype, const Dim& rows,
                                  const Dim& columns);

// What `tile` takes for one step of the depth of a result of this size.
double cycles_for(const Machine& machine, TileShape tile, const Dim& rows, const Dim& columns);

// How many tiles a block of rows has, if all are to be of about one size and at most `max_tiles`.
Dim even_block_tiles(const Dim& rows, int tile_rows, int64_t max_tiles);

using TileVars = std::vector<std::vector<Var>>;  // by row and vector
TileVars tile_vars(int rows, int vectors, const std::function<Val(int row, int vector)>& initial);

using TileValues = std::vector<std::vector<Val>>;  // likewise
TileValues tile_values(TileShape shape, const std::function<Val(int row, int vector)>& value);
void store_tile(Kernel& k, const TileValues& values, Val address, int64_t row_stride);

// A tile on the stack, where a loop can index it.
class ParkedTile {
 public:
  ParkedTile(Kernel& kernel, TileShape shape, DType dtype);

  void clear() const;
  void store(const TileValues& values) const;
  void store(Val row, Val vector, Val value) const;
  TileValues load() const;
  Val load(Val row, Val vector) const;

 private:
  Val address(Val row, Val vector) const;

  Kernel& k_;
  TileShape shape_;
  DType dtype_;
  int64_t vector_bytes_;
  Val start_;
};

// Running sums for one tile.
class RegisterTile {
 public:
  // How many steps of the depth one turn of the loop takes.
  static constexpr int kUnroll = 4;

  RegisterTile(Kernel& kernel, const Arithmetic& arithmetic, TileShape shape);

  TileShape shape() const { return shape_; }
  void clear();

  // From now on, each turn of the loop prefetches `start`, which then advances by `step` bytes.
  void prefetch_ahead(Val start, Val step);

  // Adds the product of `rows`, each the address of `depth` contiguous steps, and a panel whose
  // vectors for one step of the depth lie together, `panel_stride` bytes after those before.
  void accumulate(const std::vector<Val>& rows, Val panel, int64_t panel_stride, const Dim& depth);

  // The same for rows whose steps lie `row_step` bytes apart, and a depth that only the kernel
  // knows.
  void accumulate(const std::vector<Val>& rows, Val row_step, Val panel, int64_t panel_stride,
                  Val depth);

  TileValues values() const;
  void store(Val address, int64_t row_stride) const {
    store_tile(k_, values(), address, row_stride);
  }

 private:
  using Sums = TileVars;

  Val add_products(Val sums, Val left, Val right) const;
  Val load_right(Val address) const;
  void step(const Sums& sums, const std::vector<Val>& rows, Val row_offset, Val panel);

  Kernel& k_;
  Arithmetic arithmetic_;
  TileShape shape_;
  DType dtype_;  // of the sums, and of a group of narrow operands
  // A tile too small to hide the latency of a multiply-add has several sets, used in turn.
  std::vector<Sums> sets_;
  std::vector<std::pair<Var, Val>> prefetches_;  // each address, and its step
};

}  // namespace kiln::cpu
