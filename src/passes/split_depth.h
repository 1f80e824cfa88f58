#pragma once

#include "ops/builder.h"

namespace kiln {

// A small matmul of very long sums, such as a Gram matrix, has too few tiles to share out, and its
// packed operand fits no cache. This rule cuts the depth into a batch of products, and adds those.
Value split_depth(Node& node, Builder& b);

}  // namespace kiln
