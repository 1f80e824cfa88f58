#pragma once

#include "ir/graph.h"
#include "targets/common/view.h"

namespace kiln {

// The result of `node` in the memory of its operand `x`, if it only looks at that in another way.
std::optional<View> seen_through(const Node& node, const View& x);

}  // namespace kiln
