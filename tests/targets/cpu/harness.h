#pragma once

#include "targets/common/harness.h"
#include "targets/common/program.h"
#include "targets/cpu/code/jit.h"
#include "targets/cpu/cpu.h"

namespace kiln::testing {

// With every buffer against guard pages, and with every kernel's key checked against those that the
// program has met before.
Target on_cpu(cpu::Options options);

// Targets of every vector width that take the best config whose text starts so, if there is one.
std::vector<Target> preferring(const std::string& start, bool multiplies_in_i16 = false);

// A recipe's steps, weights and object files, for a processor that may not be the host's.
struct Generated {
  Generated(const Recipe& recipe, const cpu::Options& options);

  bool uses(const std::string& instruction) const;  // a pattern for grep

  Model model;
  cpu::Jit jit;
  Program program;
  int64_t emitted_kernels;
};

// The host held to SSE4, the host held to AVX2, and 16 lanes with 32 registers, which LLVM fits to
// whatever the host really has.
std::vector<cpu::Options> every_vector_width();

}  // namespace kiln::testing
