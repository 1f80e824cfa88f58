#include "base/dtype.h"

#include <bit>
#include <cmath>

namespace kiln {
namespace {

enum class Kind : uint8_t { Bool, Signed, Unsigned, Float };

struct Traits {
  std::string_view name;
  Kind kind;
  int bits;
  int digits;
};

// In the order of DType.
constexpr Traits kTraits[] = {
    {"bool", Kind::Bool, 8, 1},        {"i8", Kind::Signed, 8, 7},
    {"i16", Kind::Signed, 16, 15},     {"i32", Kind::Signed, 32, 31},
    {"i64", Kind::Signed, 64, 63},     {"u8", Kind::Unsigned, 8, 8},
    {"u16", Kind::Unsigned, 16, 16},   {"u32", Kind::Unsigned, 32, 32},
    {"u64", Kind::Unsigned, 64, 64},   {"f16", Kind::Float, 16, 11},
    {"bf16", Kind::Float, 16, 8},      {"f32", Kind::Float, 32, 24},
    {"f64", Kind::Float, 64, 53},      {"f8e4m3fn", Kind::Float, 8, 4},
    {"f8e4m3fnuz", Kind::Float, 8, 4}, {"f8e5m2", Kind::Float, 8, 3},
    {"f8e5m2fnuz", Kind::Float, 8, 3}, {"f8e8m0", Kind::Float, 8, 1},
    {"f6e2m3", Kind::Float, 6, 4},     {"f6e3m2", Kind::Float, 6, 3},
    {"f4e2m1", Kind::Float, 4, 2},     {"i4", Kind::Signed, 4, 3},
    {"u4", Kind::Unsigned, 4, 4},      {"i2", Kind::Signed, 2, 1},
    {"u2", Kind::Unsigned, 2, 2},
};

const Traits& traits(DType dtype) { return kTraits[static_cast<size_t>(dtype)]; }

// Drops the low `count` bits, rounding to nearest with ties to even.
uint32_t round_off(uint32_t bits, int count) {
  const uint32_t odd = (bits >> count) & 1;
  return (bits + (1U << (count - 1)) - 1 + odd) >> count;
}

// The difference between the exponent biases of f32 and f16, in place in an f32.
constexpr uint32_t kRebias = (127U - 15U) << 23;

}  // namespace

std::string_view name(DType dtype) { return traits(dtype).name; }
int64_t size_of(DType dtype) { return (bit_width(dtype) + 7) / 8; }
int bit_width(DType dtype) { return traits(dtype).bits; }
int digits(DType dtype) { return traits(dtype).digits; }
bool is_float(DType dtype) { return traits(dtype).kind == Kind::Float; }
bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::Bool; }
bool is_signed(DType dtype) {
  return is_float(dtype) ? dtype != DType::F8E8M0 : traits(dtype).kind == Kind::Signed;
}

int64_t lowest_integer(DType dtype) {
  return is_signed(dtype) ? -static_cast<int64_t>(highest_integer(dtype)) - 1 : 0;
}

uint64_t highest_integer(DType dtype) { return UINT64_MAX >> (64 - digits(dtype)); }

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
