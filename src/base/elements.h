#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/dtype.h"

// How elements are stored, and converted by the rules of Cast.
namespace kiln::elements {

// Stored elements that have no arithmetic type of their own.
enum class Flag : uint8_t {};
enum class Half : uint16_t {};
enum class Brain : uint16_t {};

// An element of a storage-only type.
template <DType kType>
struct Small {
  static constexpr DType kDType = kType;
  uint8_t bits;
};

// Between the bits of a storage-only type and its values, all of which a float holds.
float decode_small(DType dtype, uint8_t bits);
uint8_t encode_small(DType dtype, float value);
uint8_t wrap_small(DType dtype, uint64_t value);  // for the integer types

// Calls `work` with a zero of the C++ type that stores `dtype`.
template <class Work>
void with_stored_type(DType dtype, Work work) {
  switch (dtype) {
    case DType::Bool: return work(Flag{});
    case DType::I8: return work(int8_t{});
    case DType::I16: return work(int16_t{});
    case DType::I32: return work(int32_t{});
    case DType::I64: return work(int64_t{});
    case DType::U8: return work(uint8_t{});
    case DType::U16: return work(uint16_t{});
    case DType::U32: return work(uint32_t{});
    case DType::U64: return work(uint64_t{});
    case DType::F16: return work(Half{});
    case DType::BF16: return work(Brain{});
    case DType::F32: return work(float{});
    case DType::F64: return work(double{});
    case DType::F8E4M3FN: return work(Small<DType::F8E4M3FN>{});
    case DType::F8E4M3FNUZ: return work(Small<DType::F8E4M3FNUZ>{});
    case DType::F8E5M2: return work(Small<DType::F8E5M2>{});
    case DType::F8E5M2FNUZ: return work(Small<DType::F8E5M2FNUZ>{});
    case DType::F8E8M0: return work(Small<DType::F8E8M0>{});
    case DType::F6E2M3: return work(Small<DType::F6E2M3>{});
    case DType::F6E3M2: return work(Small<DType::F6E3M2>{});
    case DType::F4E2M1: return work(Small<DType::F4E2M1>{});
    case DType::I4: return work(Small<DType::I4>{});
    case DType::U4: return work(Small<DType::U4>{});
    case DType::I2: return work(Small<DType::I2>{});
    case DType::U2: return work(Small<DType::U2>{});
  }
}

// Truncates, and sets the last bit if anything was lost. Rounding that to a narrower float gives
// what rounding `value` itself would, where a nearest float might have become a false tie.
template <class Number>
float round_to_odd(Number value) {
  using Exact = std::conditional_t<std::is_integral_v<Number>, long double, double>;
  const auto exact = static_cast<Exact>(value);
  const auto nearest = static_cast<float>(value);
  if (nearest == exact || std::isnan(nearest)) return nearest;
  const bool grew = std::abs(nearest) > std::abs(exact);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - (grew ? 1 : 0)) | 1);
}

template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(value);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Flag>) {
    return value == Flag{} ? 0 : 1;
  } else if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(f16_to_f32(static_cast<uint16_t>(value)));
  } else if constexpr (std::is_same_v<From, Brain>) {
    return convert<To>(bf16_to_f32(static_cast<uint16_t>(value)));
  } else if constexpr (std::is_class_v<From>) {
    const float number = decode_small(From::kDType, value.bits);
    return is_float(From::kDType) ? convert<To>(number) : convert<To>(static_cast<int>(number));
  } else if constexpr (std::is_class_v<To>) {
    if (std::is_integral_v<From> && is_integer(To::kDType)) return {wrap_small(To::kDType, value)};
    return {encode_small(To::kDType, round_to_odd(value))};
  } else if constexpr (std::is_same_v<To, Flag>) {
    return static_cast<Flag>(value != 0);
  } else if constexpr (std::is_same_v<To, Half>) {
    return static_cast<Half>(f32_to_f16(round_to_odd(value)));
  } else if constexpr (std::is_same_v<To, Brain>) {
    return static_cast<Brain>(f32_to_bf16(round_to_odd(value)));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace kiln::elements
