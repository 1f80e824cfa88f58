#pragma once

#include "targets/cpu/code/jit.h"
#include "targets/cpu/program.h"

namespace kiln::cpu {

// Turns a fused graph into steps, and adds their kernels to `jit`. It takes the constants out of
// the graph, and frees each as soon as it is packed.
Program lower(Graph& graph, Context& context, Jit& jit);

}  // namespace kiln::cpu
