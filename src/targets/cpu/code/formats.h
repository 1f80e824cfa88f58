#pragma once

#include <bit>

#include "targets/cpu/code/val.h"

// How elements are encoded, and the types that have no arithmetic in generated code. Conversions
// round to nearest even.
namespace kiln::cpu {

// The bits of an f32, as an i32.
inline constexpr int kFractionBits = 23;
inline constexpr int kExponentBias = 127;
inline constexpr int kInfinityBits = 0x7f800000;
inline Val bits_of(Val x) { return reinterpret(x, DType::I32); }
inline Val from_bits(Val bits) { return reinterpret(bits, DType::F32); }

// Next to this f32, the spacing is 1. So adding it rounds a small number, into the low bits.
inline constexpr double kRoundingShift = 0x1.8p23;
inline constexpr int kRoundingShiftBits = std::bit_cast<int>(static_cast<float>(kRoundingShift));
inline Val nearest_integer(Val x) { return bits_of(x + kRoundingShift) - kRoundingShiftBits; }

// F16 and BF16 are f32 in registers, and these convert their bits. Other types pass through.
Val widen(Val stored);
Val narrow(Val x, DType stored);
DType widened(DType stored);

// A storage-only type stays as its bits until a Cast needs its value, which is an f32 or an i32.
Val decode(Val stored);
Val encode(Val x, DType stored);  // an integer wraps

}  // namespace kiln::cpu
