#pragma once

#include "targets/gpu/cuda/abilities.h"

namespace kiln::testing {

// A T4, or an H100.
inline gpu::Machine nvidia_machine(int architecture) {
  const bool is_hopper = architecture >= 90;
  return gpu::cuda::abilities_of(
      {"", architecture, is_hopper ? 132 : 40, (is_hopper ? 227 : 64) * int64_t{1024}});
}

}  // namespace kiln::testing
