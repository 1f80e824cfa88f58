#pragma once

#include "targets/gpu/cuda/api.h"

namespace kiln::gpu::cuda {

struct CudaMemory final : Memory {
  explicit CudaMemory(ContextHandle context) : address(context) {}

  uint64_t device_address() const override { return address.get(); }

  Owned<Address, &EntryPoints::MemFree_v2> address;
};

// Pinned memory of the host's, which kernels reach over the bus.
struct MappedMemory final : Memory {
  explicit MappedMemory(ContextHandle context) : pinned(context) {}

  uint64_t device_address() const override { return address; }
  void* host_address() const override { return pinned.get(); }

  Owned<void*, &EntryPoints::MemFreeHost> pinned;
  Address address = 0;
};

struct CudaFunction final : Function {
  explicit CudaFunction(ContextHandle context) : module(context) {}

  Owned<ModuleHandle, &EntryPoints::ModuleUnload> module;
  FunctionHandle handle = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned cluster = 0;  // the blocks in one, if the source says so
};

// With `overlaps`, a kernel may start before the one before it ends.
std::unique_ptr<Queue> make_queue(ContextHandle context, bool overlaps);

}  // namespace kiln::gpu::cuda
