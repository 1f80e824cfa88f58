#pragma once

#include "targets/cpu/kernels/kernel.h"

// Code for the pointwise primitives on 8-bit values.
namespace kiln::cpu {

Val quantize_steps(Val steps, Val zero_point, bool may_be_nan);
Val dequantize_bytes(Val quants, Val scale, Val zero_point);
// Both in turn, where `steps` is no NaN or the quantised values are unsigned.
Val fake_quantize(Val steps, Val scale, Val zero_point);

// The 256 entries of a Table, in the form that look_up() reads.
Tensor pack_table(const Tensor& entries);
// It costs the same for a few quantised values as for a whole vector of bytes.
Val look_up(Kernel& k, Val table, Val quants, DType result);

}  // namespace kiln::cpu
