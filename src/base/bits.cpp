#include "base/bits.h"

namespace kiln {

void unpack_bits(const uint8_t* packed, int width, int64_t count, uint8_t* quants) {
  uint32_t pending = 0;
  int pending_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (pending_bits < width) {
      pending |= uint32_t{*packed++} << pending_bits;
      pending_bits += 8;
    }
    quants[i] = pending & ((1U << width) - 1);
    pending >>= width;
    pending_bits -= width;
  }
}

}  // namespace kiln
