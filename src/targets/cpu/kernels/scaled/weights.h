#pragma once

#include "ir/deferred.h"
#include "ops/view.h"

// Products of floats in 16-bit integers, with no calibration.
//
// The depth is cut into blocks. In each, a row of activations and a column of weights are scaled to
// fixed 2-norms, whose product is under 2^31. By Cauchy-Schwarz, no sum can then overflow an i32.
namespace kiln::cpu {

// No element of a row can exceed its norm, so rows need no search for their largest one. Both leave
// room for rounding, which adds up to the root of a block's depth.
inline constexpr double kRowNorm = 32700;
inline constexpr double kColumnNorm = 65500;

// The relative error of a sum grows as the root of a block's depth. At this one it is that of f16.
inline constexpr int64_t kMaxBlockDepth = 512;

// Of a filter or a column of weights. Activations whose squares are finite cannot then overflow a
// sum.
inline constexpr double kMaxFilterEnergy = 0x1p80;

struct DepthBlocks {
  static constexpr int kGranule = 16;  // so many elements of a row are rounded at once

  DepthBlocks(int64_t whole_depth, int64_t max_depth);

  int64_t steps() const { return (depth + 1) / 2; }
  int64_t padded_depth() const { return round_up(depth, kGranule).constant(); }
  // Of a panel, in which each block's pairs of i16 are followed by its columns' f32 scales.
  int64_t lines() const { return count * (steps() + 1); }

  int64_t count;
  int64_t depth;  // of each, with zeros past the end of the last
};

// For each position along the depth, the factor that moves from the weights to the activations. It
// takes each position's share of a column's energy, and leaves the weights with equal shares. An
// activation then gets bits in proportion to its effect on the result, whatever its unit is.
Tensor equalizer(const Tensor& shares);

// Takes the recipe of f32 panels, whose `sizes` end in [depth, width], and gives them equalised and
// scaled, as [..., line, width]. A weight that is not 0 keeps its sign, for an infinity to meet.
View scaled_panels(Recipe floats, Sizes sizes, const Tensor& equalizer, const DepthBlocks& blocks);

}  // namespace kiln::cpu
