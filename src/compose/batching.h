#pragma once

#include "ops/builder.h"

// Moves between the batch of [batch, spatial..., rest...] and blocks of its space. `block` has a
// positive size for each spatial axis. The larger batch is ordered [block..., batch].
namespace kiln {

// `before` and `after` have an amount of zeros to add for each spatial axis.
Value space_to_batch(Builder& b, Value x, const Sizes& block, const Shape& before,
                     const Shape& after);

// Here they are amounts to crop. Where `x` is a convolution or a pool of a space_to_batch(), the
// result is a dilated one of the original, and nothing is moved.
Value batch_to_space(Builder& b, Value x, const Sizes& block, const Shape& before,
                     const Shape& after);

}  // namespace kiln
