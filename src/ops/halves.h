#pragma once

#include <bit>
#include <cstdint>

#include "ir/tensor.h"

// Weights that were trained or saved in 16 bits, whatever type they have now.
namespace kiln {

// BF16 or F16 if that holds every element of an f32 constant exactly, and otherwise F32.
DType narrowest_exact_type(const Tensor& weights);

// Of a number that the type holds exactly.
inline uint16_t exact_bf16(float x) { return std::bit_cast<uint32_t>(x) >> 16; }
inline uint16_t exact_f16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x * 0x1p-112F);  // which has the exponent of an f16
  return (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
}

}  // namespace kiln
