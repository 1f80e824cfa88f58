#pragma once

#include "ops/builder.h"

// Changes of shape that both importers need.
namespace kiln {

// `x` as a matrix whose rows are the axes before `axis`.
Value flatten(Builder& b, Value x, int axis);

}  // namespace kiln
