#pragma once

#include <cstdint>

namespace kiln {

// Reads `count` quantised values of `width` bits, at most 8, that lie end to end with their low
// bits first, and gives each a byte of its own.
void unpack_bits(const uint8_t* packed, int width, int64_t count, uint8_t* quants);

}  // namespace kiln
