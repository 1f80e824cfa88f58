#pragma once

#include "targets/gpu/device.h"

namespace kiln::testing {

// A T4, or an H100.
inline gpu::Machine nvidia_machine(int architecture) {
  const bool is_hopper = architecture >= 90;
  return {.api = gpu::Api::Cuda,
          .architecture = architecture,
          .multiprocessors = is_hopper ? 132 : 40,
          .max_threads = 1024,
          .local_bytes = (is_hopper ? 227 : 64) * int64_t{1024}};
}

}  // namespace kiln::testing
