#include "targets/gpu/gpu.h"

#include <cmath>

#include "base/error.h"
#include "passes/attention/attention.h"
#include "passes/block_products.h"
#include "passes/expand.h"
#include "passes/merge_products.h"
#include "passes/quantized/quantized.h"
#include "passes/rules/match.h"
#include "passes/simplify.h"
#include "passes/widen_halves.h"
#include "targets/common/lower.h"
#include "targets/gpu/frame.h"
#include "targets/gpu/kernel_limits.h"
#include "targets/gpu/kernels/attention.h"
#include "targets/gpu/kernels/packed_weights.h"
#include "targets/gpu/transfers.h"

namespace kiln::gpu {
namespace {

// What serves one run at a time.
class Worker {
 public:
  Worker(const Schedule& schedule, const Module& module, const Profile& steps, Interop* interop)
      : stream_(std::make_unique<Stream>(module.device(), steps, interop)),
        frame_(schedule, module, *stream_, interop) {}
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
  GpuPlan(Lowered lowered, Shared& shared)
      : results_(shared.results),
        program_(std::move(lowered.program)),
        module_(shared, program_, lowered.kernels),
        schedule_(make_schedule(program_, blank_profile_)) {}

  Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const override {
    refuse_after_fork();
    if (request.profile != nullptr && request.profile->empty()) *request.profile = blank_profile_;
    IdlePool<Worker>& idle = request.interop != nullptr ? sharing_workers_ : idle_workers_;
    std::unique_ptr<Worker> worker = idle.take();
    if (!worker)
      worker = std::make_unique<Worker>(schedule_, module_, blank_profile_, request.interop);
    RunState state{bindings, Profiler(request.profile), results_};
    Tensors results = worker->frame().run(inputs, state, request.destinations);
    idle.keep(std::move(worker));
    results_.end_run();
    return results;
  }

 private:
  ResultPool& results_;
  Program program_;
  Module module_;
  Profile blank_profile_;
  Schedule schedule_;
  mutable IdlePool<Worker> idle_workers_;
  mutable IdlePool<Worker> sharing_workers_;  // those that serve runs on CUDA arrays
};

class GpuTarget final : public Target {
 public:
  GpuTarget(Device& device, const Context& context, int threads, KernelCache& cache)
      : context_(context), shared_{device, threads, cache} {}

  Passes passes() const override { return gpu::passes(context_.machine); }
  std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph) override try {
    return std::make_unique<GpuPlan>(lower(*graph, context_), shared_);
  } catch (const KernelTooLarge& error) {
    if (error.narrow(context_.machine)) throw CompileAgain(error.what());
    throw;
  }
  DType precision() const override { return context_.uses_halves ? DType::F16 : DType::F32; }
  bool release_idle_memory() override { return shared_.results.clear(); }

 private:
  Context context_;
  Shared shared_;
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

void group_for(const Machine& machine, Graph& graph) {
  const auto role = [&](const Node& node) {
    return has_types_for(machine, node) ? usual_role(node) : Role::Alone;
  };
  // OpenCL promises only 1024 bytes of arguments. A tensor takes 16, and a size that varies 4.
  group(graph, {.role = role, .max_nodes = 32, .max_tensors = 40});
}

}  // namespace

Passes passes(const Machine& machine) {
  return {
      {"simplify", simplify},
      {"refuse denormal guards",
       [=](Graph& graph) {
         if (!machine.has_denormals) refuse_denormal_guards(graph);
       }},
      {"widen halves", widen_halves},
      {"keep weights quantized",
       [](Graph& graph) { keep_weights_quantized(graph, PackedWeights::kBlockMultiple); }},
      {"fuse attention", [=](Graph& graph) { fuse_attention(graph, widest_head(machine)); }},
      {"expand caches", expand_caches},
      {"round rows first", round_rows_first},
      {"expand", [](Graph& graph) { expand_to_kernels(graph, /*pools_bytes=*/false); }},
      {"merge products", merge_products},
      {"group", [=](Graph& graph) { group_for(machine, graph); }},
  };
}

Lowered lower(Graph& graph, const Context& context) {
  GpuGenerator generator(context);
  Program program = kiln::lower(graph, generator);
  add_transfers(program);
  return {std::move(program), generator.take_kernels()};
}

std::unique_ptr<Target> make_target(Device& device, const Context& context, int threads,
                                    KernelCache& cache) {
  return std::make_unique<GpuTarget>(device, context, threads, cache);
}

}  // namespace kiln::gpu
