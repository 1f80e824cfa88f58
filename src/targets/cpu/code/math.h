#pragma once

#include "targets/cpu/code/val.h"

// Functions on f32 scalars and vectors, written out inline. Each is within a few units in the last
// place, and is exact for zero, infinity and NaN.
namespace kiln::cpu {

Val exp_f32(Val x);
Val sigmoid_f32(Val x);
Val log_f32(Val x);
Val tanh_f32(Val x);
Val erf_f32(Val x);

}  // namespace kiln::cpu
