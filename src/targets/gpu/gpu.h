#pragma once

#include <memory>

#include "runtime/plan.h"
#include "targets/gpu/generator.h"

namespace kiln::gpu {

// Rewrites a simplified graph into the primitives that have kernels on `machine`, and groups them.
void fuse(Graph& graph, const Machine& machine);

// A fused graph as steps and source, for which no device is needed.
struct Lowered {
  Program program;
  Kernels kernels;
};

// The graph's constants are released on the way.
Lowered lower(Graph& graph, const Context& context);

// Builds the kernels on up to `threads` threads, and puts the weights on the device.
std::unique_ptr<Plan> load(Lowered lowered, Device& device, int threads, KernelCache& cache);

}  // namespace kiln::gpu
