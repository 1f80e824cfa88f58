#pragma once

#include "targets/gpu/cuda/api.h"
#include "targets/gpu/interop.h"

namespace kiln::gpu::cuda {

struct CudaMemory final : Memory {
  explicit CudaMemory(ContextHandle context) : address(context) {}

  Owned<Address, &EntryPoints::MemFree_v2> address;
};

struct CudaFunction final : Function {
  explicit CudaFunction(ContextHandle context) : module(context) {}

  Owned<ModuleHandle, &EntryPoints::ModuleUnload> module;
  FunctionHandle handle = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned cluster = 0;  // the blocks in one, if the source says so
};

inline Address address_of(const Tensor& on_device) {
  return reinterpret_cast<Address>(on_device.data());
}

// With `overlaps`, a kernel may start before the one before it ends. A queue that is not shared has
// a stream of its own.
std::unique_ptr<SharedQueue> make_queue(ContextHandle context, bool overlaps, bool is_shared);

}  // namespace kiln::gpu::cuda
