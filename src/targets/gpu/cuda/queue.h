#pragma once

#include "targets/gpu/cuda/api.h"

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

// With `overlaps`, a kernel may start before the one before it ends. The context must be current.
std::unique_ptr<Queue> make_queue(ContextHandle context, bool overlaps);

}  // namespace kiln::gpu::cuda
