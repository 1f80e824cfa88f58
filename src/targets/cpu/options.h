#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/kernel_cache.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

// Picks one of the configs of a convolution or a matmul, or leaves that to the cost model. The
// layer is named by all that its speed depends on, and the likeliest configs come first.
using Tuning = std::function<std::optional<size_t>(const std::string& layer,
                                                   const std::vector<std::string>& configs)>;

struct Options {
  int threads = 1;
  Machine machine = host_machine();
  Tuning tuning;
  KernelCache* kernels = nullptr;
  bool guards_buffers = false;  // slow: see Frame::run_guarded
  bool checks_keys = false;     // slow: see KernelLibrary
};

}  // namespace kiln::cpu
