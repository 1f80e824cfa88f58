#pragma once

#include "passes/group.h"

// How the primitives that have kernels share them.
namespace kiln {

// An anchor is a heavy operation around which a kernel is built, such as a convolution.
bool is_anchor(const Op& op);

// Whether `node` takes input `index` element by element, at the position of its own result.
bool is_elementwise_input(const Node& node, size_t index);

// Whether the kernel of `user` visits just the elements of its input `index`, and could compute
// them.
bool visits_once(const Node& user, size_t index);

Role usual_role(const Node& node);

}  // namespace kiln
