#include "targets/cpu/harness.h"

#include "targets/cpu/aarch64.h"

namespace kiln::testing {

Target on_cpu(cpu::Options options) {
  options.guards_buffers = true;
  return {format("{} lanes", options.machine.lanes()), [=](std::unique_ptr<Graph> graph) {
            cpu::fuse(*graph);
            verify(*graph);
            return cpu::compile(std::move(graph), options);
          }};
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

std::vector<Target> every_target() {
  std::vector<Target> targets;
  std::ranges::transform(every_vector_width(), std::back_inserter(targets), on_cpu);
  return targets;
}

Target usual_target() { return on_cpu({}); }

// The last example also runs on AArch64.
void expect_everywhere(const Recipe& recipe, const std::vector<Example>& examples,
                       double tolerance) {
  expect_on(every_target(), recipe, examples, tolerance);
  const auto& [inputs, expected] = examples.back();
  EXPECT_TRUE(is_close(run_on_aarch64(recipe, inputs), expected, tolerance)) << "on AArch64";
}

}  // namespace kiln::testing
