#include "base/elements.h"

#include <algorithm>

#include "base/small_float.h"

namespace kiln::elements {

float decode_small(DType dtype, uint8_t bits) {
  if (is_float(dtype)) return small_float(dtype).decode(bits);
  const int64_t lowest = lowest_integer(dtype);
  return static_cast<float>(wrap_small(dtype, bits - lowest) + lowest);
}

uint8_t encode_small(DType dtype, float value) {
  if (is_float(dtype)) return small_float(dtype).encode(value);
  return wrap_small(dtype, std::clamp<int64_t>(saturate<int8_t>(value), lowest_integer(dtype),
                                               static_cast<int64_t>(highest_integer(dtype))));
}

uint8_t wrap_small(DType dtype, uint64_t value) { return value & ((1U << bit_width(dtype)) - 1); }

}  // namespace kiln::elements
