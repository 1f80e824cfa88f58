#pragma once

#include "targets/cpu/kernels/kernel.h"
#include "targets/cpu/kernels/winograd/tile.h"

// What keeps Winograd in f32 as accurate as a direct convolution, within a small factor.
//
// Its transforms mix all the pixels of a tile, so each output gets a rounding error in proportion
// to the whole tile. That is harmless only if each window holds a fair share of the tile's energy
// (its sum of squares), and each filter reads the whole of its window. The filters are checked when
// compiling, and each tile as it is transformed.
namespace kiln::cpu {

// For constant weights [outputs, channels, taps...], each channel's share of a filter's energy, on
// average. There is none if these filters must be applied directly.
std::optional<Tensor> channel_shares(const View& weights);

// Code that finds out whether one tile is even enough for Winograd.
//
// Leave out the tile's border, and cut the rest into blocks of 2x2 pixels. Each window then holds
// one whole block, so the weakest block bounds every window from below. At stride 2, the border is
// only the first line and the first column. With one axis, a block is two pixels of each line that
// has three taps.
class TileGuard {
 public:
  TileGuard(Kernel& kernel, const WinogradTile& tile, const View& channel_shares);

  void start_tile() const;
  Val shares_from(Val channel, const Lanes& lanes) const;
  // Takes in some channels of one line of the tile.
  void add_line(Val line, const std::vector<Val>& pixels, Val shares) const;
  // Whether its first `rows` by `columns` outputs will be accurate. It is false for a NaN, and for
  // huge or vanishing values.
  Val is_even(Val rows, Val columns) const;

 private:
  Val cell(Val row, int column) const;

  Kernel& k_;
  const WinogradTile& tile_;
  int rows_;  // of blocks
  int columns_;
  Val shares_;
  // Vectors of energies. The first and the last row of cells are the border's lines.
  Val cells_;
  Var sides_;  // the energy of the border's columns
};

}  // namespace kiln::cpu
