#pragma once

#include "targets/common/harness.h"
#include "targets/cpu/cpu.h"

namespace kiln::testing {

Target on_cpu(cpu::Options options);  // with every buffer against guard pages

// The host held to SSE4, the host held to AVX2, and 16 lanes with 32 registers, which LLVM fits to
// whatever the host really has.
std::vector<cpu::Options> every_vector_width();

}  // namespace kiln::testing
