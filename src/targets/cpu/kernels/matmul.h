#pragma once

#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {

// `left` is contiguous along its last axis.
void emit_matmul(Kernel& k, const View& left, const View& right, Value result,
                 const Fusion& fusion);

}  // namespace kiln::cpu
