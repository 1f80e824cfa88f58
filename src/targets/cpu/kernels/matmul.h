#pragma once

#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {

struct CodedWeights;

// `left` is contiguous along its last axis. With `coded` weights, `right` has only their shape.
void emit_matmul(Kernel& k, const View& left, const View& right, Value result, const Fusion& fusion,
                 const CodedWeights* coded = nullptr);

}  // namespace kiln::cpu
