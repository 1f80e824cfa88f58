#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "graphkiln/export.h"

namespace graphkiln {

// Element types. A Bool is one byte, 0 or 1. Later releases add to the end.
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
  String,  // of any bytes, though operators on characters need UTF-8
};

GRAPHKILN_API std::string_view name(DType dtype);  // "f32"

namespace detail {

struct Access;

template <class T>
constexpr DType dtype_of() {
  using enum DType;
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no element type is held in a T");
  if (std::is_same_v<T, bool>) return Bool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? F32 : F64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? I8 : U8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? I16 : U16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? I32 : U32;
  return std::is_signed_v<T> ? I64 : U64;
}

}  // namespace detail

// A dense row-major array. It is a handle: copies share the elements.
class GRAPHKILN_API Tensor {
 public:
  // A new tensor, filled with zeros.
  Tensor(DType dtype, std::vector<int64_t> shape);

  // A read-only tensor over the caller's memory, which must be aligned to the element type, and
  // must stay valid while the tensor is in use.
  static Tensor view(DType dtype, std::vector<int64_t> shape, const void* data);
  // The same, but writable, so that it can take an output.
  static Tensor mutable_view(DType dtype, std::vector<int64_t> shape, void* data);
  // A read-only tensor in the memory of a CUDA device. Work on the run's stream may
  // still be writing it. A run on such inputs gives its results on that device.
  static Tensor cuda_view(DType dtype, std::vector<int64_t> shape, const void* data, int device);
  // The same, but writable, so that it can take an output.
  static Tensor mutable_cuda_view(DType dtype, std::vector<int64_t> shape, void* data, int device);
  // A read-only tensor with copies of `strings`, in row-major order.
  static Tensor from_strings(std::vector<int64_t> shape,
                             const std::vector<std::string_view>& strings);

  DType dtype() const;
  const std::vector<int64_t>& shape() const;

  // Empty for a tensor in the host's memory.
  std::optional<int> cuda_device() const;
  // Its address there, for work that is put on `stream` from now on: a cudaStream_t, or null for
  // the default stream. It throws if the run that made it is known to have failed.
  void* cuda_data(void* stream = nullptr) const;

  // Those of a tensor of strings, valid while it lives.
  std::vector<std::string_view> strings() const;

  // These, and the elements, throw for strings, and for a tensor on a CUDA device.
  std::span<const std::byte> bytes() const;
  std::span<std::byte> mutable_bytes();  // throws if it is read-only

  // These throw unless T is the element type. Types that C++ lacks are reached through bytes().
  template <class T>
  std::span<const T> elements() const {
    require(detail::dtype_of<T>());
    const std::span<const std::byte> all = bytes();
    return {reinterpret_cast<const T*>(all.data()), all.size() / sizeof(T)};
  }
  template <class T>
  std::span<T> mutable_elements() {
    require(detail::dtype_of<T>());
    const std::span<std::byte> all = mutable_bytes();
    return {reinterpret_cast<T*>(all.data()), all.size() / sizeof(T)};
  }

 private:
  friend struct detail::Access;
  struct Impl;

  explicit Tensor(std::shared_ptr<Impl> impl);
  void require(DType wanted) const;

  std::shared_ptr<Impl> impl_;
};

}  // namespace graphkiln
