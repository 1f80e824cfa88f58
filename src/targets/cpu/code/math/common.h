#pragma once

#include <limits>
#include <numbers>
#include <optional>
#include <vector>

#include "targets/cpu/code/formats.h"
#include "targets/cpu/code/val.h"

// What the functions in this folder are made of.
namespace kiln::cpu {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr double kLn2High = 355.0 / 512;
inline constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

inline constexpr double kRoundingShiftF64 = 0x1.8p52;  // as kRoundingShift is for f32

// The constant term first. Those in this folder are minimax fits, for the least relative error of
// the function that they go into.
using Coefficients = std::vector<double>;
Val polynomial(Val x, const Coefficients& coefficients);

inline Val sign_bit(Val x) { return bits_of(x) & std::numeric_limits<int32_t>::min(); }
inline Val times_sign_of(Val value, Val x) { return from_bits(bits_of(value) ^ sign_bit(x)); }

// A positive, finite f32 as 2^exponent * mantissa, with the mantissa from sqrt(1/2) to sqrt(2).
struct Normalized {
  Val exponent;  // an i32
  Val mantissa;
};
Normalized normalize(Val x);
Normalized normalize_normal(Val x);  // quicker, for an x that is no denormal

// `usual`, except in the lanes of `is_rare`: those get the C library's function of x, or x and y.
Val libm_where(Val is_rare, Val usual, const char* name, Val x,
               std::optional<Val> y = std::nullopt);

}  // namespace kiln::cpu
