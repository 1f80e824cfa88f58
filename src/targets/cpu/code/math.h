#pragma once

#include "targets/cpu/code/val.h"

// Functions on f32 scalars and vectors, written out inline in math/. Each is within a few units in
// the last place, and is exact for zero, infinity and NaN. None counts on multiply_add() to be
// fused, and no lane's result depends on another lane.
namespace kiln::cpu {

Val exp_f32(Val x);
Val expm1_f32(Val x);
Val sigmoid_f32(Val x);
Val rough_sigmoid_f32(Val x);  // within 1e-4, relatively
Val sinh_f32(Val x);
Val cosh_f32(Val x);

Val tanh_f32(Val x);
Val erf_f32(Val x);

Val log_f32(Val x);
Val log1p_f32(Val x);
Val asinh_f32(Val x);
Val acosh_f32(Val x);
Val atanh_f32(Val x);

// These call the C library for an argument beyond 2^24.
Val sin_f32(Val x);
Val cos_f32(Val x);
Val tan_f32(Val x);

Val asin_f32(Val x);
Val acos_f32(Val x);
Val atan_f32(Val x);
Val atan2_f32(Val y, Val x);

Val pow_f32(Val x, Val y);   // exact where the true result is an f32
Val fmod_f32(Val x, Val y);  // exact; it calls the C library for a quotient beyond 2^28

}  // namespace kiln::cpu
