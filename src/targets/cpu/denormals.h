#pragma once

#include <cmath>
#include <limits>

#include "runtime/float_mode.h"
#include "targets/common/fusion.h"

// Many processors take a hundred cycles over an instruction that meets a denormal, and the dead
// channels of trained models are full of them. Only the sums of a product may flush them, though:
// elsewhere one may be a guard, as in log(max(x, 1e-38)).
namespace kiln::cpu {

// A kernel flushes if it is a convolution or a matmul, and the rest of it only adds a bias or
// clamps.
Denormals denormals_of(const Fusion& fusion);

// Other products at least get their constant weights without denormals.
inline float flushed(float weight) {
  return std::abs(weight) < std::numeric_limits<float>::min() ? std::copysign(0.F, weight) : weight;
}
View flushed(const View& weights);

}  // namespace kiln::cpu
