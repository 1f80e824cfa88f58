#include "targets/cpu/harness.h"

#include "targets/cpu/aarch64.h"

namespace kiln::testing {
namespace {

void compare(const Recipe& recipe, const std::vector<Tensors>& runs, double tolerance) {
  const Model oracle(recipe);
  std::vector<Tensors> expected;
  expected.reserve(runs.size());
  for (const Tensors& inputs : runs) expected.push_back(oracle.run_ref(inputs));
  for (const cpu::Options& options : every_vector_width()) {
    const Compiled compiled(recipe, options);
    for (size_t i = 0; i < runs.size(); ++i) {
      EXPECT_TRUE(is_close(compiled.run(runs[i]), expected[i], tolerance))
          << "in run " << i << " with " << options.machine.lanes() << " lanes";
    }
  }
  if (const std::optional<Tensors> results = run_on_aarch64(recipe, runs.back())) {
    EXPECT_TRUE(is_close(*results, expected.back(), tolerance)) << "on AArch64";
  }
}

}  // namespace

Compiled::Compiled(const Recipe& recipe, const cpu::Options& options) : model_(recipe) {
  cpu::fuse(model_.graph());
  verify(model_.graph());
  plan_ = cpu::compile(model_.take_graph(), options);
}

Profile Compiled::profile(const SymbolValues& symbols) const {
  Profile profile;
  model_.run(*plan_, model_.random_inputs(symbols), &profile);
  return profile;
}

std::string Compiled::steps(const SymbolValues& symbols) const {
  return join(
      profile(symbols),
      [](const StepProfile& step) { return step.kernel.substr(0, step.kernel.find(" [")); }, " | ");
}

std::vector<cpu::Options> every_vector_width() {
  using cpu::InstructionSet;
  cpu::Options narrow{1, cpu::host_machine(InstructionSet::Sse4)};
  narrow.machine.l2_bytes = 16 << 10;  // so that small tests span several blocks
  cpu::Options wide{2};
  wide.machine.vector_bytes = 64;
  wide.machine.vector_registers = 32;
  return {narrow, {2, cpu::host_machine(InstructionSet::Avx2)}, wide};
}

void expect_like_ref(const Recipe& recipe, const std::vector<SymbolValues>& sizes,
                     double tolerance) {
  const Model model(recipe);
  std::vector<Tensors> runs;
  runs.reserve(sizes.size());
  for (const SymbolValues& symbols : sizes) runs.push_back(model.random_inputs(symbols));
  compare(recipe, runs, tolerance);
}

void expect_like_ref_on(const Recipe& recipe, const Tensors& inputs, double tolerance) {
  compare(recipe, {inputs}, tolerance);
}

}  // namespace kiln::testing
