#include "targets/cpu/code/math.h"
#include "targets/cpu/code/math/common.h"

namespace kiln::cpu {
namespace {

// An odd function that reaches 1 in f32 before `flat`, as w / (w + k) with w = (1 + |x| p(|x|))^16
// - 1. In this form it keeps its digits both near zero and in its distance from 1, which a GELU
// takes.
Val saturating(Val x, double flat, double k, Coefficients p) {
  const Val magnitude = no_more_than(abs(x), flat);
  // w is carried times `scale`, so that a tiny one loses no digits on the way.
  double scale = 16;
  for (double& coefficient : p) coefficient *= scale;
  Val w = magnitude * polynomial(magnitude, p);
  for (int i = 0; i < 4; ++i, scale *= scale) w = w * (w + 2 * scale);
  return times_sign_of(w / (w + k * scale), x);
}

}  // namespace

Val tanh_f32(Val x) {
  return saturating(
      x, 9.5, 2,
      {0.125, 0.00781250559, 0.000325505272, 1.01886508e-05, 2.47019813e-07, 6.74199319e-09});
}

Val erf_f32(Val x) {
  return saturating(x, 4.0, 1,
                    {0.0705237016, 0.0422750786, 0.00929262117, 0.000129812921, 0.000268947362,
                     6.96521602e-05, -1.54852969e-05, 2.83065447e-06});
}

}  // namespace kiln::cpu
