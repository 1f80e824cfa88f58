#include "targets/gpu/cuda/interop.h"

#include <bit>

#include "targets/gpu/cuda/queue.h"

namespace kiln::gpu::cuda {
namespace {

constexpr int64_t kSmallestBlock = 512;
constexpr int64_t kMemoryPerIdleByte =
    16;  // the pool keeps about this share of the device, at most

// Eight sizes for each power of two, so that results of varying size find a block to reuse.
int64_t block_size(int64_t bytes) {
  const auto step = std::max<int64_t>(kSmallestBlock, std::bit_floor<uint64_t>(bytes) / 8);
  return std::max(step, (bytes + step - 1) / step * step);
}

// Issues a copy on the default stream, and sleeps until it is done.
template <class Copy, class To, class From>
void copy_and_wait(ContextHandle context, const Copy& copy, To to, From from, int64_t bytes) {
  if (bytes == 0) return;
  const Current current(context);
  const Event event(context);
  const auto sleep = [&] {
    cu().EventRecord(event.get(), default_stream());
    cu().EventSynchronize(event.get());
  };
  sleep();  // A copy to memory that is not pinned would spin until the work before it is done.
  copy(to, from, bytes, default_stream());
  sleep();
}

}  // namespace

CudaInterop::CudaInterop(Device& device, ContextHandle context, bool overlaps)
    : device_(device), context_(context), overlaps_(overlaps) {}

Tensor CudaInterop::make(DType dtype, Sizes sizes) {
  const int64_t bytes = block_size(element_count(sizes) * size_of(dtype));
  const std::shared_ptr<Memory> owner(take(bytes).release(), [this, bytes](Memory* memory) {
    give_back(std::unique_ptr<Memory>(memory), bytes);
  });
  const Address address = static_cast<CudaMemory&>(*owner).address.get();
  return {dtype, std::move(sizes), reinterpret_cast<const void*>(address), owner};
}

Tensor CudaInterop::to_host(const Tensor& on_device) {
  Tensor copy(on_device.dtype(), on_device.sizes());
  copy_and_wait(context_, cu().MemcpyDtoHAsync_v2, copy.mutable_data(), address_of(on_device),
                copy.byte_count());
  return copy;
}

Tensor CudaInterop::to_device(const Tensor& on_host) {
  Tensor copy = make(on_host.dtype(), on_host.sizes());
  overwrite(copy, on_host);
  return copy;
}

void CudaInterop::overwrite(const Tensor& on_device, const Tensor& on_host) {
  copy_and_wait(context_, cu().MemcpyHtoDAsync_v2, address_of(on_device), on_host.data(),
                on_host.byte_count());
}

Tensor CudaInterop::clone(const Tensor& on_device) {
  Tensor copy = make(on_device.dtype(), on_device.sizes());
  copy_and_wait(context_, cu().MemcpyDtoDAsync_v2, address_of(copy), address_of(on_device),
                copy.byte_count());
  return copy;
}

void CudaInterop::hand_to(void* stream) {
  if (stream == nullptr || stream == default_stream()) return;
  const Current current(context_);
  const Event event(context_);  // the driver keeps it until the wait is over
  cu().EventRecord(event.get(), default_stream());
  cu().StreamWaitEvent(static_cast<StreamHandle>(stream), event.get(), 0);
}

void CudaInterop::wait_for_all_streams() {
  const Current current(context_);
  cu().CtxSynchronize();
}

std::unique_ptr<SharedQueue> CudaInterop::make_queue() {
  return cuda::make_queue(context_, overlaps_, /*is_shared=*/true);
}

void CudaInterop::free_idle_memory() {
  const std::scoped_lock lock(pool_mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

std::unique_ptr<Memory> CudaInterop::take(int64_t bytes) {
  {
    const std::scoped_lock lock(pool_mutex_);
    if (auto block = idle_.extract(bytes)) {
      idle_bytes_ -= bytes;
      return std::move(block.mapped());
    }
  }
  return device_.allocate(bytes);
}

void CudaInterop::give_back(std::unique_ptr<Memory> memory, int64_t bytes) {
  if (is_forked_child()) return;
  const std::scoped_lock lock(pool_mutex_);
  // Starting afresh keeps the sizes that are in use now, where refusing would keep the old ones.
  if (idle_bytes_ > device_.info().memory_bytes / kMemoryPerIdleByte) {
    idle_.clear();
    idle_bytes_ = 0;
  }
  idle_.emplace(bytes, std::move(memory));
  idle_bytes_ += bytes;
}

}  // namespace kiln::gpu::cuda
