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

// Fills the destinations on the device now, for the poison to find them. The driver fills the rest,
// and refuses those that do not fit.
void fill_destinations(Stream& stream, const Tensors& destinations, Tensors& results) {
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Tensor& to = destinations[i];
    if (to.is_on_device() && to.dtype() == results[i].dtype() && to.sizes() == results[i].sizes())
      stream.move_into(to, results[i]);
  }
}

// The results on the device that this run has written, and not merely handed on. A cache that it
// has updated in place is left out: its session refuses it after a failure.
Tensors to_poison(const Tensors& results, const Tensors& inputs, const Tensors& destinations) {
  Tensors found;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto is_result = [&](const Tensor& x) { return same_memory(x, results[i]); };
    if (!results[i].is_on_device()) continue;
    if (std::ranges::none_of(inputs, is_result) ||
        (std::ranges::any_of(destinations, is_result) && !is_result(destinations[i])))
      found.push_back(results[i]);
  }
  return found;
}

// What serves one run at a time, on any stream.
class Worker {
 public:
  Worker(const Schedule& schedule, FrameContext context)
      : context_(std::move(context)), frame_(schedule, context_) {}
  ~Worker() { last_run_.drain(); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  bool is_spent() const { return context_.error_flag->is_spent(); }

  Tensors run(const Tensors& inputs, RunState& state, const Request& request, Stream& stream,
              Poison& poison) try {
    context_.stream = &stream;
    context_.request = &request;
    stream.await(last_run_);  // which may still be using the arena
    Tensors results = frame_.run(inputs, state, request.destinations);
    fill_destinations(stream, request.destinations, results);
    stream.settle(poison, to_poison(results, inputs, request.destinations));
    last_run_ = stream.mark();
    return results;
  } catch (...) {
    stream.drain();
    throw;
  }

 private:
  FrameContext context_;
  Frame frame_;
  Mark last_run_;
};

class GpuPlan final : public Plan {
 public:
  GpuPlan(Lowered lowered, Shared& shared, Streams& streams, Poison& poison)
      : results_(shared.results),
        streams_(streams),
        poison_(poison),
        caches_(std::move(lowered.caches)),
        program_(std::move(lowered.program)),
        module_(shared, program_, lowered.kernels),
        schedule_(make_schedule(program_, *blank_profile_)),
        residencies_(find_residencies(schedule_, caches_.all())) {}

  Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const override {
    if (request.stream != nullptr) return run_on(*request.stream, inputs, bindings, request);
    std::unique_ptr<Stream> stream = streams_.begin();
    Tensors results = run_on(*stream, inputs, bindings, request);
    streams_.end(std::move(stream));
    return results;
  }

  std::span<const Cache> caches() const override { return caches_.all(); }

 private:
  Tensors run_on(Stream& stream, const Tensors& inputs, Bindings& bindings,
                 const Request& request) const {
    if (request.profile != nullptr && request.profile->empty()) *request.profile = *blank_profile_;
    caches_.bind(request.capacities, bindings);
    std::unique_ptr<Worker> worker = take_worker(stream);
    RunState state{bindings, Profiler(request.profile), results_};
    Tensors results = worker->run(inputs, state, request, stream, poison_);
    idle_workers_.keep(std::move(worker));
    results_.end_run();
    return results;
  }

  std::unique_ptr<Worker> take_worker(Stream& stream) const {
    while (std::unique_ptr<Worker> worker = idle_workers_.take()) {
      if (!worker->is_spent()) return worker;
    }
    auto flag = std::make_shared<ErrorFlag>(module_.device(), stream.queue(), blank_profile_);
    return std::make_unique<Worker>(schedule_, FrameContext{module_, residencies_, flag});
  }

  ResultPool& results_;
  Streams& streams_;
  Poison& poison_;
  Caches caches_;
  Program program_;
  Module module_;
  std::shared_ptr<Profile> blank_profile_ = std::make_shared<Profile>();  // results may outlive it
  Schedule schedule_;
  Residencies residencies_;
  mutable IdlePool<Worker> idle_workers_;
};

class GpuTarget final : public Target {
 public:
  GpuTarget(Device& device, const Context& context, int threads, KernelCache& cache)
      : context_(context),
        shared_{device, threads, cache},
        poison_(device, cache),
        streams_(device) {}

  Passes passes() const override { return gpu::passes(context_.machine); }
  std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph) override try {
    return std::make_unique<GpuPlan>(lower(*graph, context_), shared_, streams_, poison_);
  } catch (const KernelTooLarge& error) {
    if (error.narrow(context_.machine)) throw CompileAgain(error.what());
    throw;
  }
  DType precision() const override { return context_.uses_halves ? DType::F16 : DType::F32; }
  bool release_idle_memory() override { return shared_.results.clear(); }
  Streams* streams() override { return &streams_; }

 private:
  Context context_;
  Shared shared_;
  Poison poison_;
  Streams streams_;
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
      {"round rows first", round_rows_first},
      {"expand", [](Graph& graph) { expand_to_kernels(graph, /*pools_bytes=*/false); }},
      {"merge products", merge_products},
      {"group", [=](Graph& graph) { group_for(machine, graph); }},
  };
}

Lowered lower(Graph& graph, const Context& context) {
  GpuGenerator generator(context);
  Caches caches(graph);
  Program program = kiln::lower(graph, generator, caches);
  add_transfers(program);
  return {std::move(program), generator.take_kernels(), std::move(caches)};
}

std::unique_ptr<Target> make_target(Device& device, const Context& context, int threads,
                                    KernelCache& cache) {
  return std::make_unique<GpuTarget>(device, context, threads, cache);
}

}  // namespace kiln::gpu
