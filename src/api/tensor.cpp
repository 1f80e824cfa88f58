#include <algorithm>

#include "api/boundary.h"
#include "ops/string_tensor.h"

namespace graphkiln {
namespace {

constexpr std::string_view kLabel = "tensor";

}  // namespace

std::string_view name(DType dtype) {
  if (dtype == DType::String) return "string";
  return guarded(kLabel, [&] { return kiln::name(to_internal(dtype)); });
}

Tensor::Tensor(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : Tensor(guarded(kLabel, [&] {
        return detail::Access::wrap(kiln::Tensor(to_internal(dtype), std::move(shape)));
      })) {
  std::ranges::fill(mutable_bytes(), std::byte{0});
}

Tensor Tensor::view(DType dtype, std::vector<int64_t> shape, const void* data) {
  return guarded(kLabel, [&] {
    kiln::Tensor tensor(to_internal(dtype), std::move(shape), data, nullptr);
    const auto address = reinterpret_cast<uintptr_t>(data);
    if (tensor.count() > 0 && (address == 0 || address % size_of(tensor.dtype()) != 0)) {
      kiln::fail("a view of {} needs a pointer that is not null, and is aligned to {} bytes",
                 to_string(tensor.type()), size_of(tensor.dtype()));
    }
    return detail::Access::wrap(std::move(tensor), true);
  });
}

Tensor Tensor::mutable_view(DType dtype, std::vector<int64_t> shape, void* data) {
  Tensor tensor = view(dtype, std::move(shape), data);
  tensor.impl_->is_read_only = false;
  return tensor;
}

Tensor Tensor::cuda_view(DType dtype, std::vector<int64_t> shape, const void* data, int device) {
  Tensor tensor = view(dtype, shape, data);  // which checks the address
  kiln::Tensor& x = tensor.impl_->tensor;
  x = kiln::gpu::foreign_tensor(x.dtype(), std::move(shape), data, device);
  return tensor;
}

Tensor Tensor::mutable_cuda_view(DType dtype, std::vector<int64_t> shape, void* data, int device) {
  Tensor tensor = cuda_view(dtype, std::move(shape), data, device);
  tensor.impl_->is_read_only = false;
  return tensor;
}

Tensor Tensor::from_strings(std::vector<int64_t> shape,
                            const std::vector<std::string_view>& strings) {
  return guarded(kLabel, [&] {
    auto [spans, pool] = kiln::pack_strings(std::move(shape), strings);
    return detail::Access::wrap_strings(std::move(spans), std::move(pool));
  });
}

DType Tensor::dtype() const {
  return impl_->pool ? DType::String : to_public(impl_->tensor.dtype());
}

const std::vector<int64_t>& Tensor::shape() const { return impl_->tensor.sizes(); }

std::optional<int> Tensor::cuda_device() const {
  const std::optional<kiln::gpu::DeviceId> device = device_of(*this);
  if (!device || device->api != kiln::gpu::Api::Cuda) return std::nullopt;
  return device->number;
}

void* Tensor::cuda_data(void* stream) const {
  return guarded(kLabel, [&] {
    if (!cuda_device()) kiln::fail("it is not on a CUDA device; use bytes()");
    const kiln::gpu::Block& block = kiln::gpu::block_of(impl_->tensor);
    if (!block.is_foreign) kiln::gpu::refuse_after_fork();
    const auto [end, error] = block.last_use();
    error.check();
    if (end.fence) end.fence->hold_up(stream);
    block.is_exposed = true;
    return reinterpret_cast<void*>(block.memory->device_address());
  });
}

std::vector<std::string_view> Tensor::strings() const {
  require(DType::String);
  return guarded(kLabel,
                 [&] { return kiln::StringReader(impl_->tensor, impl_->pool.value()).all(); });
}

std::span<const std::byte> Tensor::bytes() const {
  if (impl_->pool) throw Error(kiln::format("{}: it holds strings; use strings()", kLabel));
  if (device_of(*this))
    throw Error(kiln::format("{}: it is on a CUDA device; use cuda_data()", kLabel));
  return {impl_->tensor.data(), static_cast<size_t>(impl_->tensor.byte_count())};
}

std::span<std::byte> Tensor::mutable_bytes() {
  if (impl_->is_read_only && !impl_->pool)
    throw Error(kiln::format("{}: a view is read-only", kLabel));
  return {impl_->tensor.mutable_data(), bytes().size()};
}

void Tensor::require(DType wanted) const {
  if (wanted == dtype()) return;
  throw Error(kiln::format("{}: its elements are {}, not {}", kLabel, name(dtype()), name(wanted)));
}

}  // namespace graphkiln
