#pragma once

#include <memory>

#include "runtime/target.h"
#include "targets/common/caches.h"
#include "targets/gpu/generator.h"

namespace kiln::gpu {

Passes passes(const Machine& machine);

// A fused graph as steps and source, for which no device is needed.
struct Lowered {
  Program program;
  Kernels kernels;
  Caches caches;
};

Lowered lower(Graph& graph, const Context& context);

// It builds kernels and packs weights on up to `threads` threads.
std::unique_ptr<Target> make_target(Device& device, const Context& context, int threads,
                                    KernelCache& cache);

}  // namespace kiln::gpu
