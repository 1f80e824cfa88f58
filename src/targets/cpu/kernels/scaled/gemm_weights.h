#pragma once

#include "targets/common/contraction.h"
#include "targets/cpu/kernels/scaled/weights.h"

namespace kiln::cpu {

// For each position along the depth of one constant f32 matrix, its share of a column's energy, on
// average. There are none if the weights are not finite, or pick or count their terms rather than
// mix them: the error of a scaled row would then not be small beside each result.
std::optional<Tensor> depth_shares(const RightOperand& operand);

// A matrix that has such shares, as scaled panels and their equalizer.
std::vector<View> pack_scaled_panels(const RightOperand& operand, int64_t width,
                                     const DepthBlocks& blocks);

}  // namespace kiln::cpu
