#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "ir/type.h"

namespace kiln {

namespace gpu {
class Memory;
}

// A dense row-major array, aligned to its element type. Copies share the elements, so only the
// code that made a tensor writes to it. It lies in the host's memory, or in a device's.
class Tensor {
 public:
  Tensor() = default;
  // Uninitialised and aligned to a cache line. Throws an Error if there is no memory for it.
  Tensor(DType dtype, Sizes sizes);
  // Borrows `data`, which `owner` keeps alive; without an owner, the caller does.
  Tensor(DType dtype, Sizes sizes, const void* data, std::shared_ptr<const void> owner);
  // At the start of a device's memory. The host cannot read it: data() throws.
  static Tensor on_device(DType dtype, Sizes sizes, std::shared_ptr<const gpu::Memory> memory);

  // These convert as Cast does.
  static Tensor from_doubles(DType dtype, Sizes sizes, const std::vector<double>& values);
  static Tensor from_integers(DType dtype, Sizes sizes, const std::vector<int64_t>& values);
  std::vector<double> doubles() const;
  std::vector<int64_t> integers() const;

  DType dtype() const { return dtype_; }
  const Sizes& sizes() const { return sizes_; }
  int rank() const { return static_cast<int>(sizes_.size()); }
  Type type() const { return {dtype_, to_shape(sizes_)}; }
  int64_t count() const { return element_count(sizes_); }
  int64_t byte_count() const { return count() * size_of(dtype_); }

  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(place_ == Place::Host ? data_ : load());
  }
  template <class T = std::byte>
  T* mutable_data() {
    return static_cast<T*>(data_);
  }

  Tensor reshaped(Sizes sizes) const;  // shares the elements
  Tensor clone() const;
  bool is_sole_owner() const { return owner_.use_count() == 1; }
  bool is_deferred() const { return place_ == Place::Deferred; }  // see deferred.h

  bool is_on_device() const { return place_ == Place::Device; }
  const gpu::Memory* device_memory() const;  // null unless it is

 private:
  friend class Deferred;

  // Which also tells what its owner is: anything, a Deferred, or a gpu::Memory.
  enum class Place : uint8_t { Host, Deferred, Device };

  const void* load() const;

  DType dtype_ = DType::F32;
  Place place_ = Place::Host;
  Sizes sizes_;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

using Tensors = std::vector<Tensor>;

Tensor integer_vector(const std::vector<int64_t>& values);  // of i64
Tensor float_vector(const std::vector<double>& values);     // of f32

bool same_bits(const Tensor& a, const Tensor& b);  // and the same type
Sizes row_major_strides(const Sizes& sizes);       // in elements

}  // namespace kiln
