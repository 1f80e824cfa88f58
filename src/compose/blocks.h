#pragma once

#include "ops/builder.h"

// Moves between the channels of [batch, channels, spatial...] and blocks of its space. `block` has
// a size for each spatial axis. The deep form's channels are ordered [group, block..., channel].
namespace kiln {

Value depth_to_space(Builder& b, Value x, const Sizes& block, const Dim& groups = 1);
Value space_to_depth(Builder& b, Value x, const Sizes& block, const Dim& groups = 1);

// [batch, channels, spatial...] to [batch, spatial..., channels], and back.
Value to_channels_last(Builder& b, Value x);
Value to_channels_first(Builder& b, Value x);

}  // namespace kiln
