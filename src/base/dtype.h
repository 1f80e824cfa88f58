#pragma once

#include <cstdint>
#include <string_view>

namespace kiln {

// Element types. A Bool is one byte, 0 or 1.
enum class DType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  // These are for storage only. Each element takes the low bits of a byte of its own.
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
  F6E2M3,
  F6E3M2,
  F4E2M1,
  I4,
  U4,
  I2,
  U2,
};

std::string_view name(DType dtype);  // "f32"
int64_t size_of(DType dtype);        // in bytes
int bit_width(DType dtype);          // the bits that are in use
bool is_float(DType dtype);
bool is_integer(DType dtype);  // Bool is not
bool is_signed(DType dtype);   // floats are, except F8E8M0

inline bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

// The types after F64: they can be moved, selected and converted, but have no arithmetic.
inline bool is_storage_only(DType dtype) { return dtype > DType::F64; }

// The binary digits of a type's values: a float's precision, or an integer's bits without the sign.
int digits(DType dtype);

// Limits of an integer type or Bool.
int64_t lowest_integer(DType dtype);
uint64_t highest_integer(DType dtype);

// Conversions between f32 and the bits of the 16-bit floats. They round to nearest, ties to even.
float f16_to_f32(uint16_t bits);
uint16_t f32_to_f16(float value);
float bf16_to_f32(uint16_t bits);
uint16_t f32_to_bf16(float value);

}  // namespace kiln
