#pragma once

#include "targets/cpu/kernels/kernel.h"

// Code for the pointwise primitives on 8-bit codes.
namespace kiln::cpu {

Val to_codes(Val steps, Val zero_point, bool may_be_nan);
Val from_codes(Val codes, Val scale, Val zero_point);
// Both in turn, where `steps` is no NaN or the codes are unsigned.
Val through_codes(Val steps, Val scale, Val zero_point);

// The 256 entries of a Table, in the form that look_up() reads.
Tensor pack_table(const Tensor& entries);
// It costs the same for a few codes as for a whole vector of bytes.
Val look_up(Kernel& k, Val table, Val codes, DType result);

}  // namespace kiln::cpu
