#include "base/small_float.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

// In the order of DType.
constexpr SmallFloat kSmallFloats[] = {
    {4, 3, 7, 0x7e, 0x7f},         // F8E4M3FN
    {4, 3, 8, 0x7f, 0x80},         // F8E4M3FNUZ
    {5, 2, 15, 0x7b, 0x7e, 0x7c},  // F8E5M2
    {5, 2, 16, 0x7f, 0x80},        // F8E5M2FNUZ
    {8, 0, 127, 0xfe, 0xff},       // F8E8M0
    {2, 3, 1, 0x1f},               // F6E2M3
    {3, 2, 3, 0x1f},               // F6E3M2
    {2, 1, 1, 0x07},               // F4E2M1
};

// The magnitude nearest to `size`, as if there were no highest.
int nearest_magnitude(const SmallFloat& format, float size) {
  const int lowest_exponent = (format.is_power_of_two() ? 0 : 1) - format.bias;
  const int exponent = std::clamp(std::ilogb(size), lowest_exponent, 128);
  const float steps = std::rint(std::ldexp(size, format.mantissa_bits - exponent));
  // The steps include the leading one, which carries into the exponent.
  const int base = (exponent + format.bias - 1) << format.mantissa_bits;
  return std::max(0, base + static_cast<int>(std::min(steps, 256.0F)));
}

}  // namespace

const SmallFloat& small_float(DType dtype) {
  return kSmallFloats[static_cast<int>(dtype) - static_cast<int>(DType::F8E4M3FN)];
}

float SmallFloat::decode(uint8_t bits) const {
  const int magnitude = bits & ((1 << magnitude_bits()) - 1);
  const float sign = (bits & sign_bit()) != 0 ? -1 : 1;
  if (magnitude == infinity) return sign * INFINITY;
  if (magnitude > highest || bits == nan) return std::copysign(NAN, sign);
  if (is_power_of_two()) return std::ldexp(1.0F, magnitude - bias);
  const int exponent = std::max(1, magnitude >> mantissa_bits);
  const int steps = magnitude - ((exponent - 1) << mantissa_bits);
  return sign * std::ldexp(static_cast<float>(steps), exponent - bias - mantissa_bits);
}

uint8_t SmallFloat::encode(float value) const {
  const uint8_t sign = std::signbit(value) ? sign_bit() : 0;
  if (std::isnan(value) || (is_power_of_two() && value <= 0)) return nan ? sign | *nan : sign_bit();
  const int magnitude = nearest_magnitude(*this, std::abs(value));
  if (magnitude == 0 && !has_negative_zero()) return 0;
  return sign | (magnitude > highest ? overflow() : magnitude);
}

}  // namespace kiln
