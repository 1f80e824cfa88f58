#pragma once

#include "ops/window.h"
#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// A pool or a convolution with the lanes along a row of pixels, for where channels are too few to
// fill them.
struct PlanarWindowConfig {
  // The rows of the image are contiguous. A pool has no weights.
  enum Operand : uint8_t { kImage, kWeights };

  // Up to this stride, shuffling whole vectors is quicker than loading each lane.
  static constexpr int64_t kMaxShuffledStride = 4;

  Window window;
  Reduction reduction;
  int64_t channels = 1;  // that a group reads,
  int64_t filters = 1;   // and writes
  int64_t tile_filters = 1;
  int64_t tile_vectors = 1;
  int64_t chunk = 1;  // pixels of a row in one region, in whole tiles

  int64_t lines() const { return element_count(window.size) / window.size.back(); }
  // The input columns under so many pixels of the result.
  int64_t span(int64_t pixels) const {
    return (pixels - 1) * window.stride.back() + window.extent(window.rank() - 1);
  }

  static constexpr std::string_view kName = "planar window";
  void fields(Fields& f) const;
  AnyEmitter emitter(Kernel& k) const;
};

// For the fusion's anchor, if this kernel can compute that.
std::optional<PlanarWindowConfig> choose_planar_window(const Fusion& fusion,
                                                       const Machine& machine);

// Whether it is quicker than channels-last, with the transposes that either needs.
bool prefers_planar_window(const Fusion& fusion, bool is_returned, const Machine& machine);

}  // namespace kiln::cpu
