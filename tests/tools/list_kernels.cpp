// Lists the steps that a model takes on one of the GPUs of gpu/machines.h, which need not be
// present. With "source", it follows each new kernel with its text; with "json", it gives only the
// distinct kernels, one to a line. With --nvrtc, it compiles its input and gives NVRTC's report.

#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>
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

std::string as_json(const Launch& launch, const gpu::KernelSource& source) {
  const nlohmann::json kernel = {{"description", launch.description},
                                 {"text", source.text},
                                 {"threads", source.threads},
                                 {"local_bytes", source.local_bytes}};
  return kernel.dump();
}

void list(const gpu::Lowered& lowered, const std::string& detail) {
  const auto say = [&](const std::string& line) {
    if (detail != "json") std::puts(line.c_str());
  };
  int next_kernel = 0;
  for (const Segment& segment : lowered.program.segments) {
    for (const Step& step : segment.steps) {
      if (const auto* call = std::get_if<HostCall>(&step.call)) {
        say(format("host: {}", call->op.name()));
      }
      const auto* call = std::get_if<KernelCall>(&step.call);
      if (call == nullptr) continue;
      say(format("launch: {} groups: {}", to_string(call->launch.items), call->launch.description));
      if (call->function < next_kernel) continue;
      const gpu::KernelSource& source = lowered.kernels.sources[next_kernel++];
      if (detail == "source") say(source.text);
      if (detail == "json") std::puts(as_json(call->launch, source).c_str());
    }
  }
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 2 && arguments[0] == "--nvrtc") {
    const std::string text(std::istreambuf_iterator<char>(std::cin), {});
    std::puts(gpu::cuda::Nvrtc(std::stoi(arguments[1])).compile(text).log.c_str());
    return;
  }
  const auto machines = testing::known_machines();
  if (arguments.size() < 3 || !machines.contains(arguments[1])) {
    fail(
        "usage: list_kernels MODEL {} f32|f16 [source|json]\n       list_kernels --nvrtc "
        "ARCHITECTURE",
        join(machines, [](const auto& entry) { return entry.first; }, "|"));
  }
  const gpu::Context context{machines.at(arguments[1]), arguments[2] == "f16"};
  list(lower_file(arguments[0], context), arguments.size() > 3 ? arguments[3] : "");
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) try {
  kiln::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
