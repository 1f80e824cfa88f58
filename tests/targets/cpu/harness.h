#pragma once

#include "support/model.h"
#include "targets/cpu/cpu.h"

namespace kiln::testing {

// A recipe compiled for the CPU without the portable rewrites, so that kernels see it as written.
class Compiled {
 public:
  explicit Compiled(const Recipe& recipe, const cpu::Options& options = {});

  Tensors run(const Tensors& inputs) const { return model_.run(*plan_, inputs); }
  // What each step computes, without tile shapes: "conv 3x3 + max | copy".
  std::string steps(const SymbolValues& symbols = {}) const;

  Profile profile(const SymbolValues& symbols = {}) const;

 private:
  Model model_;
  std::unique_ptr<Plan> plan_;
};

// The host held to SSE4, the host held to AVX2, and 16 lanes with 32 registers, which LLVM fits to
// whatever the host really has.
std::vector<cpu::Options> every_vector_width();

// Compiles once for each vector width, and compares with `ref` at each of `sizes`. It also
// runs the last of those on AArch64.
void expect_like_ref(const Recipe& recipe, const std::vector<SymbolValues>& sizes = {{}},
                     double tolerance = 1e-5);
void expect_like_ref_on(const Recipe& recipe, const Tensors& inputs, double tolerance = 1e-5);

}  // namespace kiln::testing
