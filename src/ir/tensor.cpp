#include "ir/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/elements.h"
#include "base/error.h"
#include "base/memory_budget.h"

namespace kiln {
namespace {

constexpr int64_t kCacheLine = 64;

// Where every borrowed tensor without elements points.
alignas(kCacheLine) std::byte no_elements[kCacheLine];

template <class From>
Tensor from_values(DType dtype, Sizes sizes, const std::vector<From>& values) {
  if (element_count(sizes) != values.size())
    fail("{} values cannot fill shape {}", values.size(), to_string(sizes));
  Tensor tensor(dtype, std::move(sizes));
  elements::with_stored_type(dtype, [&]<class To>(To) {
    std::transform(values.begin(), values.end(), tensor.mutable_data<To>(),
                   elements::convert<To, From>);
  });
  return tensor;
}

template <class To>
std::vector<To> to_values(const Tensor& tensor) {
  std::vector<To> values(tensor.count());
  elements::with_stored_type(tensor.dtype(), [&]<class From>(From) {
    std::transform(tensor.data<From>(), tensor.data<From>() + values.size(), values.begin(),
                   elements::convert<To, From>);
  });
  return values;
}

}  // namespace

Tensor::Tensor(DType dtype, Sizes sizes) : dtype_(dtype), sizes_(std::move(sizes)) {
  const int64_t lines = std::max<int64_t>(1, (byte_count() + kCacheLine - 1) / kCacheLine);
  MemoryCharge charge(lines * kCacheLine, MemoryCharge::Kind::MayBeResult);
  // Aligned by hand: aligned_alloc is several times slower, and a loop allocates at each step.
  size_t room = (lines + 1) * kCacheLine;
  data_ = std::malloc(room);
  if (data_ == nullptr)
    fail("not enough memory for {} ({} bytes)", to_string(type()), byte_count());
  owner_ =
      std::shared_ptr<void>(data_, [charge = std::move(charge)](void* data) { std::free(data); });
  std::align(kCacheLine, lines * kCacheLine, data_, room);
}

Tensor::Tensor(DType dtype, Sizes sizes, const void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      sizes_(std::move(sizes)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)) {
  if (data_ == nullptr && count() == 0) data_ = no_elements;
}

Tensor Tensor::on_device(DType dtype, Sizes sizes, std::shared_ptr<const gpu::Memory> memory) {
  Tensor tensor(dtype, std::move(sizes), nullptr, std::move(memory));
  tensor.place_ = Place::Device;
  return tensor;
}

const gpu::Memory* Tensor::device_memory() const {
  return is_on_device() ? static_cast<const gpu::Memory*>(owner_.get()) : nullptr;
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
  Tensor result = *this;
  result.sizes_ = std::move(sizes);
  return result;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, sizes_);
  std::memcpy(copy.data_, data(), byte_count());
  return copy;
}

Tensor integer_vector(const std::vector<int64_t>& values) {
  return Tensor::from_integers(DType::I64, {std::ssize(values)}, values);
}

Tensor float_vector(const std::vector<double>& values) {
  return Tensor::from_doubles(DType::F32, {std::ssize(values)}, values);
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
