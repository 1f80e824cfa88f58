#pragma once

#include <cstdint>
#include <string_view>

namespace kiln {

// Element types. A Bool is one byte, 0 or 1.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

std::string_view name(DType dtype);  // "f32"
int64_t size_of(DType dtype);        // in bytes
bool is_float(DType dtype);
bool is_integer(DType dtype);  // Bool is not
bool is_signed(DType dtype);   // floats are

// Limits of an integer type or Bool.
int64_t lowest_integer(DType dtype);
uint64_t highest_integer(DType dtype);

// Conversions between f32 and the bits of the 16-bit floats. They round to nearest, ties to even.
float f16_to_f32(uint16_t bits);
uint16_t f32_to_f16(float value);
float bf16_to_f32(uint16_t bits);
uint16_t f32_to_bf16(float value);

}  // namespace kiln
