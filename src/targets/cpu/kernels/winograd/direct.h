#pragma once

#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/winograd/tile.h"

namespace kiln::cpu {

// Code that convolves a tile of a Winograd layer directly, with one panel of its f32 filters.
class DirectTile {
 public:
  DirectTile(Kernel& kernel, const WinogradTile& tile, int64_t channels, int64_t width);

  // Gets the filters back from a transformed f32 panel, [filter, channel, width], and gives their
  // address. Keeping the originals would cost up to half as much memory again.
  Val recover_filters(Val panel) const;

  // Stores the panel's sums for each output of the tile, in row-major order and `stride` apart.
  // The filters are [tap, channel, width].
  void convolve(const PixelTable& pixels, Val filters, Val destination, int64_t stride) const;

 private:
  Kernel& k_;
  const WinogradTile& tile_;
  int64_t channels_;
  int64_t panel_stride_;
  int64_t matrix_bytes_;  // of one tap
};

}  // namespace kiln::cpu
