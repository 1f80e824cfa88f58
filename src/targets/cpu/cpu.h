#pragma once

#include <memory>

#include "runtime/kernel_cache.h"
#include "runtime/plan.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/tuning.h"

namespace kiln::cpu {

struct Options {
  int threads = 1;
  Machine machine = host_machine();
  Tuning tuning;  // without one, the cost model decides
  KernelCache* kernels = nullptr;
  bool guards_buffers = false;  // slow: see Frame::run_guarded
};

// Rewrites a simplified graph into the primitives that have kernels, and groups them.
void fuse(Graph& graph);

// Chooses layouts, packs weights and generates code for a fused graph. The plan keeps what it
// needs, and the graph's constants are released on the way.
std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph, const Options& options);

}  // namespace kiln::cpu
