#include "targets/cpu/code/math.h"
#include "targets/cpu/code/math/common.h"

namespace kiln::cpu {
namespace {

constexpr double kPi = std::numbers::pi;

// x + x^3 p(x^2)
Val odd_series(Val x, Val square, const Coefficients& p) {
  return multiply_add(x * square, polynomial(square, p), x);
}

// Up to 1/2 the series gives asin |x|. Above, it gives asin sqrt((1 - |x|) / 2), or acos |x| / 2.
struct Arc {
  Val is_cosine;
  Val angle;
};

Arc arc_of(Val x) {
  const Val a = abs(x);
  const Val is_cosine = a > 0.5;
  const Val square = select(is_cosine, multiply_add(a, -0.5, 0.5), a * a);
  return {is_cosine,
          odd_series(select(is_cosine, sqrt(square), a), square,
                     {0.166667536, 0.0749525204, 0.0454760417, 0.0241520926, 0.0422117971})};
}

// The angle whose tangent is `ratio`, from 0 to 1, or where `is_steep`, whose cotangent is.
Val first_quadrant(Val ratio, Val is_steep) {
  const Val angle = odd_series(ratio, ratio * ratio,
                               {-0.333331525, 0.199937686, -0.142110243, 0.106658928, -0.0755199343,
                                0.0432094261, -0.0163665209, 0.00292035984});
  return select(is_steep, kPi / 2 - angle, angle);
}

}  // namespace

Val asin_f32(Val x) {
  const auto [is_cosine, angle] = arc_of(x);
  return times_sign_of(select(is_cosine, multiply_add(angle, -2.0, kPi / 2), angle), x);
}

Val acos_f32(Val x) {
  const auto [is_cosine, angle] = arc_of(x);
  const Val twice = angle + angle;
  const Val near_an_end = select(x < 0.0, kPi - twice, twice);
  return select(is_cosine, near_an_end, kPi / 2 - times_sign_of(angle, x));
}

Val atan_f32(Val x) {
  const Val a = abs(x);
  const Val is_steep = a > 1.0;
  return times_sign_of(first_quadrant(select(is_steep, 1.0 / a, a), is_steep), x);
}

Val atan2_f32(Val y, Val x) {
  const Val rise = abs(y);
  const Val run = abs(x);
  const Val is_steep = rise > run;
  const Val shorter = select(is_steep, run, rise);
  const Val ratio = shorter / select(is_steep, rise, run);
  // Two zeros lie along the axis, and two infinities along the diagonal.
  const Val of_equals = select(rise == 0.0, rise, 1.0);
  const Val angle = first_quadrant(select(rise == run, of_equals, ratio), is_steep);
  return times_sign_of(select(bits_of(x) < 0, kPi - angle, angle), y);
}

}  // namespace kiln::cpu
