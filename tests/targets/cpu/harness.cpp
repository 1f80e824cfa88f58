#include "targets/cpu/harness.h"

#include <filesystem>
#include <fstream>

#include "targets/common/lower.h"
#include "targets/cpu/aarch64.h"
#include "targets/cpu/generator.h"

namespace kiln::testing {

Target on_cpu(cpu::Options options) {
  static KernelCache shared_by_all;
  options.kernels = &shared_by_all;
  options.guards_buffers = options.checks_keys = true;
  return {format("{} lanes", options.machine.lanes()), [=](std::unique_ptr<Graph> graph) {
            fuse(*graph, cpu::passes());
            return compile(std::move(graph), cpu::make_target(options));
          }};
}

std::vector<Target> preferring(const std::string& start, bool multiplies_in_i16) {
  const auto tuning = [start](const std::string& /*layer*/,
                              const std::vector<std::string>& configs) -> std::optional<size_t> {
    const auto found = std::ranges::find_if(
        configs, [&](const std::string& config) { return config.starts_with(start); });
    return found != configs.end() ? std::optional(found - configs.begin()) : std::nullopt;
  };
  std::vector<Target> targets;
  for (cpu::Options& options : every_vector_width()) {
    options.machine.multiplies_in_i16 = multiplies_in_i16;
    options.tuning = tuning;
    targets.push_back(on_cpu(options));
  }
  return targets;
}

Generated::Generated(const Recipe& recipe, const cpu::Options& options)
    : model(recipe), jit(options.machine, options.kernels) {
  fuse(model.graph(), cpu::passes());
  const WeightStore weights;
  cpu::CpuGenerator generator(options, weights, jit);
  program = lower(model.graph(), generator);
  parallel_for(jit.compile(1), 1);
  generator.library().keep_launches();
  emitted_kernels = generator.library().emitted_count();
}

bool Generated::uses(const std::string& instruction) const {
  const std::string path = format("{}graphkiln-{}.o", ::testing::TempDir(), getpid());
  return std::ranges::any_of(jit.objects(), [&](const std::string& object) {
    std::ofstream(path, std::ios::binary) << object;
    const int status = std::system(
        format("llvm-objdump-19 -d '{}' | grep '{}' > /dev/null", path, instruction).c_str());
    std::filesystem::remove(path);
    return status == 0;
  });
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
