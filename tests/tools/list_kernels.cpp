// Lists the steps that a model takes on an NVIDIA GPU, for which no GPU is needed. With "compile",
// it follows each new kernel with NVRTC's report of its registers and spills; with "source", with
// its text.

#include <cstdio>
#include <string>

#include "base/error.h"
#include "driver/open.h"
#include "driver/pipeline.h"
#include "gpu/machines.h"
#include "targets/gpu/cuda/nvrtc.h"
#include "targets/gpu/gpu.h"

namespace kiln {
namespace {

gpu::Lowered lower_file(const std::string& path, const gpu::Context& context) {
  const std::unique_ptr<Source> source = driver::open_file(path, {});
  const driver::Ports inputs = driver::declared_inputs(*source, {});
  Guards guards;
  const auto graph =
      driver::import_graph(*source, inputs, driver::fixed_structures(inputs), guards).graph;
  driver::run_passes(*graph, gpu::passes(context.machine));
  return gpu::lower(*graph, context);
}

void list(const gpu::Lowered& lowered, int architecture, const std::string& detail) {
  int next_kernel = 0;
  for (const Segment& segment : lowered.program.segments) {
    for (const Step& step : segment.steps) {
      if (const auto* call = std::get_if<HostCall>(&step.call)) {
        std::puts(format("host: {}", call->op.name()).c_str());
      }
      const auto* call = std::get_if<KernelCall>(&step.call);
      if (call == nullptr) continue;
      std::puts(
          format("launch: {} groups: {}", to_string(call->launch.items), call->launch.description)
              .c_str());
      if (call->function < next_kernel) continue;
      const std::string& text = lowered.kernels.sources[next_kernel++].text;
      if (detail == "source") std::puts(text.c_str());
      if (detail == "compile") std::puts(gpu::cuda::Nvrtc(architecture).compile(text).log.c_str());
    }
  }
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) try {
  if (argc < 4) kiln::fail("usage: list_kernels MODEL ARCHITECTURE f32|f16 [compile|source]");
  const int architecture = std::stoi(argv[2]);
  const kiln::gpu::Context context{kiln::testing::nvidia_machine(architecture),
                                   argv[3] == std::string("f16")};
  kiln::list(kiln::lower_file(argv[1], context), architecture, argc > 4 ? argv[4] : "");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
