#pragma once

#include "runtime/kernel_cache.h"
#include "runtime/tuning.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

struct Options {
  int threads = 1;
  Machine machine = host_machine();
  Tuning tuning;
  KernelCache* kernels = nullptr;
  bool guards_buffers = false;  // slow: see Frame::run_guarded
  bool checks_keys = false;     // slow: see KernelLibrary
};

}  // namespace kiln::cpu
