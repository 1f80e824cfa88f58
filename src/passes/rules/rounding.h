#pragma once

#include "ir/graph.h"

// Where a change in the last bit of a value, or in the sign of a zero, would not stay small.
namespace kiln::rules {

// Whether the node is a comparison, a floor, a sort or the like. Quantising is left out, since a
// step of error is what that format expects. So is the kink of an activation.
bool is_step(const Node& node);

// Whether the node's result soon meets a step, or is quantised or narrowed.
bool feeds_step(Node& node);

// Whether the node's result soon meets a step, a logarithm, a root or a division by it. These
// magnify an error that is small beside the terms of a sum, but not beside the sum.
bool feeds_step_or_pole(Node& node);

// Whether the node's result soon meets an operation that tells -0 from 0, as 1 / x does.
bool shows_sign_of_zero(Node& node);

// Whether an f32 tensor holds only whole numbers and short binary fractions, as a box or a Sobel
// filter does, and trained weights do not. Sums of products of such numbers are exact, and a model
// may rely on that: conv(mask, ones) - 9 is 0 in a full window.
bool has_round_numbers(const Tensor& tensor);

}  // namespace kiln::rules
