#pragma once

#include "ops/cumulate.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// Both views lie in memory. The lanes walk the axes that lie inside the op's own, if there are any.
void emit_cumulate(Kernel& k, const Cumulate& op, const View& x, const View& result);

}  // namespace kiln::cpu
