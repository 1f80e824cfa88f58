#include "targets/gpu/gpu.h"

#include <cmath>

#include "base/error.h"
#include "passes/rules/match.h"
#include "runtime/idle_frames.h"
#include "targets/common/expand.h"
#include "targets/common/lower.h"
#include "targets/gpu/frame.h"
#include "targets/gpu/kernels/attention.h"
#include "targets/gpu/merge_products.h"
#include "targets/gpu/transfers.h"

namespace kiln::gpu {
namespace {

// What serves one run at a time.
class Worker {
 public:
  Worker(const Schedule& schedule, const Module& module, const Profile& steps, Exchange* exchange)
      : stream_(std::make_unique<Stream>(module.device(), steps, exchange)),
        frame_(schedule, module, *stream_, exchange) {}
  // After a failure, the queue may still be working on the frame's memory.
  ~Worker() { stream_.reset(); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  Frame& frame() { return frame_; }

 private:
  std::unique_ptr<Stream> stream_;
  Frame frame_;
};

class GpuPlan final : public Plan {
 public:
  GpuPlan(Lowered lowered, Device& device, int threads, KernelCache& cache)
      : program_(std::move(lowered.program)),
        module_(device, program_, lowered.kernels, threads, cache),
        schedule_(make_schedule(program_, blank_profile_)) {}

  Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const override {
    refuse_after_fork();
    if (request.profile != nullptr && request.profile->empty()) *request.profile = blank_profile_;
    IdleFrames<Worker>& idle = request.exchange != nullptr ? sharing_workers_ : idle_workers_;
    std::unique_ptr<Worker> worker = idle.take();
    if (!worker)
      worker = std::make_unique<Worker>(schedule_, module_, blank_profile_, request.exchange);
    RunState state{bindings, Profiler(request.profile)};
    Tensors results = worker->frame().run(inputs, state, request.destinations);
    idle.keep(std::move(worker));
    return results;
  }

 private:
  Program program_;
  Module module_;
  Profile blank_profile_;
  Schedule schedule_;
  mutable IdleFrames<Worker> idle_workers_;
  mutable IdleFrames<Worker> sharing_workers_;  // those that serve runs on CUDA arrays
};

// Such a constant is a guard, as in log(max(x, 1e-38)), and flushing it would take the guard away.
void refuse_denormal_guards(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    for (const auto& region : node.regions()) refuse_denormal_guards(*region);
    if (node.as<Pointwise>() == nullptr) continue;
    for (const Value operand : node.inputs()) {
      const auto constant = static_cast<float>(rules::uniform_value(operand).value_or(0));
      if (operand.dtype() != DType::F32 || std::fpclassify(constant) != FP_SUBNORMAL) continue;
      fail("{}: this device takes the denormal constant {} for 0; use the target \"cpu\"",
           to_string(node.origin()), constant);
    }
  }
}

}  // namespace

void fuse(Graph& graph, const Machine& machine) {
  if (!machine.has_denormals) refuse_denormal_guards(graph);
  expand(graph);
  recognise_attention(graph, widest_head(machine));
  merge_products(graph);
  const auto role = [&](const Node& node) {
    if (node.as<Attention>()) return Role::Anchor;
    return has_types_for(machine, node) ? usual_role(node) : Role::Alone;
  };
  // OpenCL promises only 1024 bytes of arguments. A tensor takes 16, and a size that varies 4.
  group(graph, {.role = role, .most_nodes = 32, .most_tensors = 40});
}

Lowered lower(Graph& graph, const Context& context) {
  GpuGenerator generator(context);
  Program program = kiln::lower(graph, generator);
  add_transfers(program);
  return {std::move(program), generator.take_kernels()};
}

std::unique_ptr<Plan> load(Lowered lowered, Device& device, int threads, KernelCache& cache) {
  return std::make_unique<GpuPlan>(std::move(lowered), device, threads, cache);
}

}  // namespace kiln::gpu
