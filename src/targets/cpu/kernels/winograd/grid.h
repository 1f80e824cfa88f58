#pragma once

#include "targets/cpu/kernels/expression.h"
#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/winograd/tile.h"

namespace kiln::cpu {

// The tiles of a result: along the batch, down and across. The outputs of a tile of one axis are as
// far apart as its taps, so there the last index counts the tiles that interleave.
Shape tile_grid(const Shape& result, const Window& window, int m);

// Code that finds one tile's pixels and outputs.
class TilePlace {
 public:
  TilePlace(Kernel& kernel, const Window& window, const WinogradTile& tile, Val number);

  static Sizes pixel_columns(const Window& window, const WinogradTile& tile);  // for a PixelTable
  void find_pixels(const PixelTable& pixels) const;

  // How many of its outputs exist. With one axis, there may be none.
  Val rows() const;
  Val columns() const;
  Expression output(const Expression& start, Val row, Val column) const;

 private:
  Val first_output(int axis) const;
  Val existing(int axis) const;

  Kernel& k_;
  const Window& window_;
  const WinogradTile& tile_;
  int last_;  // among the spatial axes
  std::vector<Val> place_;
};

}  // namespace kiln::cpu
