#pragma once

#include <vector>

#include "ops/pointwise.h"
#include "ops/reduce.h"
#include "targets/cpu/code/code.h"

// Code for the primitives on values in registers, where the 16-bit floats are f32.
namespace kiln::cpu {

Val apply_function(Fn fn, const std::vector<Val>& operands);
int instruction_count(Fn fn);  // roughly
inline bool is_costly(Fn fn) { return instruction_count(fn) >= 10; }

Val apply_cast(Val x, DType to);
Val apply_bitcast(Val x, DType from, DType to);
Val combine(Reduction reduction, Val accumulated, Val x);
Val combine_lanes(Reduction reduction, Val vector);

// The element at `offset` of a tensor.
Val constant_element(Code& code, const Tensor& tensor, int64_t offset = 0);

}  // namespace kiln::cpu
