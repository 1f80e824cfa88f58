#include "ops/halves.h"

#include <cmath>
#include <span>

#include "ir/deferred.h"

namespace kiln {
namespace {

// The loop has no early exit, so that it is vectorised.
template <uint32_t (*lost_bits)(float)>
bool loses_nothing(const Tensor& piece) {
  uint32_t lost = 0;
  for (const float x : std::span(piece.data<float>(), piece.count())) lost |= lost_bits(x);
  return lost == 0;
}

uint32_t lost_in_bf16(float x) { return std::bit_cast<uint32_t>(x) & 0xffff; }

// The smallest numbers of f16 are multiples of 2^-24, which is the spacing of f32 next to 0.5.
uint32_t lost_in_f16(float x) {
  const float size = std::abs(x);
  const uint32_t is_between_steps =
      static_cast<uint32_t>(size < 0.5F) & static_cast<uint32_t>(size + 0.5F - 0.5F != size);
  return (std::bit_cast<uint32_t>(x) & 0x1fff) | is_between_steps |
         static_cast<uint32_t>(!(size <= 65504));
}

}  // namespace

DType narrowest_exact_type(const Tensor& weights) {
  if (holds_throughout("fits bf16", weights, loses_nothing<lost_in_bf16>)) return DType::BF16;
  return holds_throughout("fits f16", weights, loses_nothing<lost_in_f16>) ? DType::F16
                                                                           : DType::F32;
}

}  // namespace kiln
