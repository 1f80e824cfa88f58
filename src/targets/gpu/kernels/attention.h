#pragma once

#include "ops/attention.h"
#include "targets/gpu/kernels/expression.h"

namespace kiln::gpu {

// A work-group takes some queries of one head, and passes over its keys a tile at a time. It keeps
// each query's highest score so far, and rescales its sums when that rises.
void emit_attention(Kernel& k, const Node& anchor, const Fusion& fusion);

// The widest head whose tiles fit the machine's local memory.
int64_t widest_head(const Machine& machine);

}  // namespace kiln::gpu
