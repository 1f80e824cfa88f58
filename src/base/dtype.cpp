#include "base/dtype.h"

#include <array>
#include <bit>
#include <cmath>

namespace kiln {
namespace {

struct Traits {
  std::string_view name;
  int64_t size;
};

constexpr std::array<Traits, 13> kTraits = {{{"bool", 1},
                                             {"i8", 1},
                                             {"i16", 2},
                                             {"i32", 4},
                                             {"i64", 8},
                                             {"u8", 1},
                                             {"u16", 2},
                                             {"u32", 4},
                                             {"u64", 8},
                                             {"f16", 2},
                                             {"bf16", 2},
                                             {"f32", 4},
                                             {"f64", 8}}};

// Drops the low `count` bits, rounding to nearest with ties to even.
uint32_t round_off(uint32_t bits, int count) {
  const uint32_t odd = (bits >> count) & 1;
  return (bits + (1U << (count - 1)) - 1 + odd) >> count;
}

// The difference between the exponent biases of f32 and f16, in place in an f32.
constexpr uint32_t kRebias = (127U - 15U) << 23;

}  // namespace

std::string_view name(DType dtype) { return kTraits[static_cast<size_t>(dtype)].name; }
int64_t size_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)].size; }
bool is_float(DType dtype) { return dtype >= DType::F16; }
bool is_integer(DType dtype) { return dtype >= DType::I8 && dtype <= DType::U64; }
bool is_signed(DType dtype) {
  return is_float(dtype) || (dtype >= DType::I8 && dtype <= DType::I64);
}

int64_t lowest_integer(DType dtype) {
  return is_signed(dtype) ? -static_cast<int64_t>(highest_integer(dtype)) - 1 : 0;
}

uint64_t highest_integer(DType dtype) {
  if (dtype == DType::Bool) return 1;
  return UINT64_MAX >> (64 - 8 * size_of(dtype) + (is_signed(dtype) ? 1 : 0));
}

float f16_to_f32(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000U | (magnitude << 13));
  if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + kRebias));
  const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
  return sign != 0 ? -subnormal : subnormal;
}

uint16_t f32_to_f16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::rint(magnitude * 0x1p24F));
  return sign | round_off(std::bit_cast<uint32_t>(magnitude) - kRebias, 13);
}

float bf16_to_f32(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t f32_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? (bits >> 16) | 0x40 : round_off(bits, 16);
}

}  // namespace kiln
