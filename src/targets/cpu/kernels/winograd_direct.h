#pragma once

#include "targets/cpu/kernels/pixel_table.h"
#include "targets/cpu/kernels/winograd_transform.h"

namespace kiln::cpu {

// Code that convolves a tile of a Winograd layer directly, with one panel of its f32 filters.
class DirectTile {
 public:
  DirectTile(Kernel& kernel, const WinogradTransform& transform, int64_t channels, int64_t width);

  // Gets the filters back from a transformed panel, [point, channel, width]. Keeping the originals
  // would cost up to half as much memory again.
  void recover_filters(Val panel) const;

  // Stores the panel's sums for each output of the tile, in row-major order and `stride` apart.
  void convolve(const PixelTable& pixels, Val destination, int64_t stride) const;

 private:
  Kernel& k_;
  const WinogradTransform& transform_;
  int64_t channels_;
  int64_t panel_stride_;
  int64_t matrix_bytes_;  // of one point, or of one tap
  Val filters_;           // [tap, channel, width]
};

}  // namespace kiln::cpu
