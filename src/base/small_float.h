#pragma once

#include <optional>

#include "base/dtype.h"

namespace kiln {

// A float of one byte or less. From the top, its bits are a sign (if it has one), the exponent and
// the mantissa; those below the sign are its magnitude.
struct SmallFloat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  uint8_t highest;  // the magnitude of the greatest finite value
  // Where the NaN has the bits of -0, it is the only one. Otherwise every magnitude above `highest`
  // is a NaN, except infinity's.
  std::optional<uint8_t> nan;
  std::optional<uint8_t> infinity;

  int magnitude_bits() const { return exponent_bits + mantissa_bits; }
  // One without a mantissa holds only powers of two: it has no sign, zero or subnormals.
  bool is_power_of_two() const { return mantissa_bits == 0; }
  uint8_t sign_bit() const { return is_power_of_two() ? 0 : 1 << magnitude_bits(); }
  bool has_negative_zero() const { return nan != sign_bit(); }

  float limit() const { return decode(highest); }
  // The magnitude that a value out of range takes.
  uint8_t overflow() const { return infinity.value_or(nan.value_or(highest)); }

  float decode(uint8_t bits) const;
  // Rounds to nearest, with ties to even (away from zero among powers of two). A NaN becomes -0
  // where there is none.
  uint8_t encode(float value) const;
};

const SmallFloat& small_float(DType dtype);  // of a float for which is_storage_only()

}  // namespace kiln
