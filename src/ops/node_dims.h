#pragma once

#include "ir/graph.h"

namespace kiln {

// The symbolic sizes that running `node` evaluates: those of its attributes and its results.
Shape symbolic_dims(const Node& node);

}  // namespace kiln
