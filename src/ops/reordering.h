#pragma once

#include <optional>

#include "ops/builder.h"

// A reordering keeps each axis whole: it is a Transpose, or a Reshape that only adds and removes
// axes of size 1.
namespace kiln {

inline constexpr int kNewAxis = -1;

// If a reordering made `x`: for each of its axes, the axis of the input that it is, or kNewAxis.
std::optional<Axes> source_axes(Value x);

// The reordering that made `view`, applied to `x`, which may have other sizes on the axes it keeps.
Value reorder_like(Builder& b, Value view, Value x);

}  // namespace kiln
