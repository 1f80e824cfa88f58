#include "ir/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/error.h"

namespace kiln {
namespace {

constexpr int64_t kCacheLine = 64;

// Where every borrowed tensor without elements points.
alignas(kCacheLine) std::byte no_elements[kCacheLine];

struct Half {
  uint16_t bits;
};
struct BFloat {
  uint16_t bits;
};

// Calls `work` with a value of the C++ type that stores `dtype`.
template <class Work>
void with_storage(DType dtype, Work work) {
  switch (dtype) {
    case DType::Bool: return work(bool{});
    case DType::I8: return work(int8_t{});
    case DType::I16: return work(int16_t{});
    case DType::I32: return work(int32_t{});
    case DType::I64: return work(int64_t{});
    case DType::U8: return work(uint8_t{});
    case DType::U16: return work(uint16_t{});
    case DType::U32: return work(uint32_t{});
    case DType::U64: return work(uint64_t{});
    case DType::F16: return work(Half{});
    case DType::BF16: return work(BFloat{});
    case DType::F32: return work(float{});
    case DType::F64: return work(double{});
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(f16_to_f32(value.bits));
  } else if constexpr (std::is_same_v<From, BFloat>) {
    return convert<To>(bf16_to_f32(value.bits));
  } else if constexpr (std::is_same_v<To, Half>) {
    return {f32_to_f16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, BFloat>) {
    return {f32_to_bf16(static_cast<float>(value))};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class From>
Tensor from_values(DType dtype, Sizes sizes, const std::vector<From>& values) {
  if (element_count(sizes) != values.size())
    fail("{} values cannot fill shape {}", values.size(), to_string(sizes));
  Tensor tensor(dtype, std::move(sizes));
  with_storage(dtype, [&]<class To>(To) {
    std::transform(values.begin(), values.end(), tensor.mutable_data<To>(), convert<To, From>);
  });
  return tensor;
}

template <class To>
std::vector<To> to_values(const Tensor& tensor) {
  std::vector<To> values(tensor.count());
  with_storage(tensor.dtype(), [&]<class From>(From) {
    std::transform(tensor.data<From>(), tensor.data<From>() + values.size(), values.begin(),
                   convert<To, From>);
  });
  return values;
}

}  // namespace

Tensor::Tensor(DType dtype, Sizes sizes) : dtype_(dtype), sizes_(std::move(sizes)) {
  const int64_t lines = std::max<int64_t>(1, (byte_count() + kCacheLine - 1) / kCacheLine);
  data_ = std::aligned_alloc(kCacheLine, lines * kCacheLine);
  if (data_ == nullptr)
    fail("not enough memory for {} ({} bytes)", to_string(type()), byte_count());
  owner_ = std::shared_ptr<void>(data_, [](void* data) { std::free(data); });
}

Tensor::Tensor(DType dtype, Sizes sizes, const void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      sizes_(std::move(sizes)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)) {
  if (data_ == nullptr && count() == 0) data_ = no_elements;
}

Tensor Tensor::from_doubles(DType dtype, Sizes sizes, const std::vector<double>& values) {
  return from_values(dtype, std::move(sizes), values);
}

Tensor Tensor::from_integers(DType dtype, Sizes sizes, const std::vector<int64_t>& values) {
  return from_values(dtype, std::move(sizes), values);
}

std::vector<double> Tensor::doubles() const { return to_values<double>(*this); }
std::vector<int64_t> Tensor::integers() const { return to_values<int64_t>(*this); }

Tensor Tensor::reshaped(Sizes sizes) const {
  if (element_count(sizes) != count())
    fail("cannot reshape {} to {}", to_string(sizes_), to_string(sizes));
  return {dtype_, std::move(sizes), data_, owner_};
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, sizes_);
  std::memcpy(copy.data_, data_, byte_count());
  return copy;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() &&
         (a.data() == b.data() || std::memcmp(a.data(), b.data(), a.byte_count()) == 0);
}

Sizes row_major_strides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * sizes[axis - 1];
  return strides;
}

}  // namespace kiln
