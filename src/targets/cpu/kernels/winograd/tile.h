#pragma once

#include "ops/window.h"
#include "targets/cpu/kernels/winograd/transform.h"

namespace kiln::cpu {

// The transforms along both axes of a tile.
//
// A long filter of one axis is cut into lines of three taps, the last filled up with zeros. Each
// line is transformed along itself, and the lines are summed as a direct convolution's are.
struct WinogradTile {
  WinogradTile(const Window& window, int m, bool is_integer);

  int64_t points() const { return int64_t{down.span()} * across.span(); }
  int64_t filters() const { return int64_t{down.filters()} * across.filters(); }
  int64_t sums() const { return int64_t{down.sums()} * across.sums(); }

  // Writes constant weights, transformed, as f32 [panel, filter, channel, `width`] or as i16
  // [panel, filter, pair of channels, `width`, 2], with zeros past the last output and channel.
  void pack(const View& weights, int64_t width, Tensor& packed) const;

  int64_t taps;  // of the window
  WinogradTransform down;
  WinogradTransform across;
};

// Of each tap of a constant filter from its first, in row-major order.
Sizes tap_offsets(const View& weights);

}  // namespace kiln::cpu
