#include "gpu/harness.h"

#include <thread>

#include "targets/common/schedule.h"

namespace kiln::testing {
namespace {

gpu::Lowered fuse_and_lower(Graph& graph, const gpu::Context& context) {
  fuse(graph, gpu::passes(context.machine));
  return gpu::lower(graph, context);
}

Target on_device(const gpu::DeviceInfo& info, const gpu::Context& context) {
  const auto build = [=](std::unique_ptr<Graph> graph) {
    static KernelCache cache;
    const int threads = info.is_gpu ? static_cast<int>(std::thread::hardware_concurrency()) : 1;
    fuse(*graph, gpu::passes(context.machine));
    return compile(std::move(graph), gpu::make_target(gpu::open_device(info.api, info.number),
                                                      context, threads, cache));
  };
  return {format("{} ({}, {})", info.name, info.api == gpu::Api::Cuda ? "cuda" : "opencl",
                 context.uses_halves ? "f16" : "f32"),
          build, context.uses_halves};
}

}  // namespace

std::vector<Target> every_device(const std::function<void(gpu::Machine&)>& adjust,
                                 const Tuning& tuning) {
  std::vector<Target> targets;
  for (const gpu::DeviceInfo& info : gpu::list_devices()) {
    if (!info.defect.empty()) continue;
    gpu::Machine machine = info.machine;
    adjust(machine);
    for (const bool uses_halves : {false, true}) {
      targets.push_back(on_device(info, {machine, uses_halves, tuning}));
    }
  }
  if (targets.empty()) fail("these tests need a device; PoCL will do");
  return targets;
}

std::vector<Target> every_device(int multiprocessors) {
  return every_device([=](gpu::Machine& machine) { machine.multiprocessors = multiprocessors; });
}

std::vector<Target> every_target() {
  return every_device([](gpu::Machine&) {});
}

Target usual_target() { return every_target()[0]; }

void expect_everywhere(const Recipe& recipe, const std::vector<Example>& examples,
                       double tolerance) {
  expect_on(every_target(), recipe, examples, tolerance);
}

Value shortened_input(Model& m, const InputSizes& sizes) {
  Value x = m.input(sizes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!sizes[axis].number) x = m.slice(x, axis, 0, x.dim(axis) - 1);
  }
  return x;
}

Value computed(Model& m, const InputSizes& sizes) {
  return m.pointwise(Fn::Neg, {shortened_input(m, sizes)});
}

gpu::Lowered lowered(const Recipe& recipe, const gpu::Context& context) {
  return fuse_and_lower(Model(recipe).graph(), context);
}

std::vector<Launch> launches_of(const gpu::Lowered& lowered) {
  std::vector<Launch> launches;
  for (const Segment& segment : lowered.program.segments) {
    for (const Step& step : segment.steps) {
      if (const auto* call = std::get_if<KernelCall>(&step.call)) launches.push_back(call->launch);
    }
  }
  return launches;
}

std::string describe(const gpu::Lowered& lowered) {
  Profile steps;
  make_schedule(lowered.program, steps);
  return join(steps, [](const StepProfile& step) { return step.kernel; }, " | ");
}

}  // namespace kiln::testing
