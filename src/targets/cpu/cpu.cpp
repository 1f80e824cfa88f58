#include "targets/cpu/cpu.h"

#include <algorithm>

#include "passes/attention/attention.h"
#include "passes/block_products.h"
#include "passes/direct_sums.h"
#include "passes/expand.h"
#include "passes/merge_products.h"
#include "passes/quantized/quantized.h"
#include "passes/simplify.h"
#include "passes/split_depth.h"
#include "passes/widen_halves.h"
#include "targets/common/lower.h"
#include "targets/cpu/frame.h"
#include "targets/cpu/generator.h"
#include "targets/cpu/kernels/attention/attention.h"

namespace kiln::cpu {
namespace {

// What the plans of one model share.
struct Shared {
  Options options;
  WeightStore weights;
  IdlePool<Workspace> workspaces;
  ResultPool results;
};

class CpuPlan final : public Plan {
 public:
  CpuPlan(Graph& graph, Shared& shared)
      : shared_(shared), caches_(graph), jit_(shared.options.machine, shared.options.kernels) {
    CpuGenerator generator(shared.options, shared.weights, jit_);
    program_ = lower(graph, generator, caches_);
    Jobs jobs = jit_.compile(shared.options.threads);
    jobs.emplace_back([&](int /*thread*/) { generator.library().keep_launches(); });
    std::ranges::move(place_weights(), std::back_inserter(jobs));
    parallel_for(std::move(jobs), shared.options.threads);
    jit_.link();
    schedule_ = make_schedule(program_, blank_profile_);
  }

  Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const override {
    const Options& options = shared_.options;
    Profile* profile = request.profile;
    if (profile != nullptr && profile->empty()) *profile = blank_profile_;
    std::unique_ptr<Frame> frame = idle_frames_.take();
    if (!frame) frame = std::make_unique<Frame>(schedule_, jit_, options);
    std::unique_ptr<Workspace> workspace = shared_.workspaces.take();
    if (!workspace) workspace = std::make_unique<Workspace>(options.threads);

    caches_.bind(request.capacities, bindings);
    const Reclaimer reclaimer([&] { return workspace->trim(); });
    ParallelRegion region(options.threads);
    CpuRun run{{bindings, Profiler(profile), shared_.results}, region, *workspace};
    Tensors results = frame->run(inputs, run, request.destinations);

    workspace->end_run();
    shared_.results.end_run();
    shared_.workspaces.keep(std::move(workspace));
    idle_frames_.keep(std::move(frame));
    return results;
  }

  std::span<const Cache> caches() const override { return caches_.all(); }

 private:
  Jobs place_weights() {
    auto [all, of_host] = constants_of(program_);
    all.insert(all.end(), of_host.begin(), of_host.end());
    return shared_.weights.place(contents_of(all));
  }

  Shared& shared_;
  Caches caches_;
  Jit jit_;
  Program program_;
  Profile blank_profile_;
  Schedule schedule_;
  mutable IdlePool<Frame> idle_frames_;
};

class CpuTarget final : public Target {
 public:
  explicit CpuTarget(Options options) : shared_{std::move(options)} {}

  Passes passes() const override { return cpu::passes(); }
  std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph) override {
    return std::make_unique<CpuPlan>(*graph, shared_);
  }
  DType precision() const override {
    const Machine& machine = shared_.options.machine;
    return machine.multiplies_in_bf16  ? DType::BF16
           : machine.multiplies_in_i16 ? DType::I16
                                       : DType::F32;
  }
  bool release_idle_memory() override {
    return shared_.results.clear() || shared_.workspaces.clear();
  }

 private:
  Shared shared_;
};

}  // namespace

Passes passes() {
  return {
      {"simplify", simplify},
      {"widen halves", widen_halves},
      {"keep compared sums direct", keep_compared_sums_direct},
      {"compute in int8", compute_in_int8},
      {"fuse attention", [](Graph& graph) { fuse_attention(graph, kWidestHead); }},
      {"merge products", merge_products},
      {"absorb norms", absorb_norms},
      {"expand", [](Graph& graph) { expand_to_kernels(graph, /*pools_bytes=*/true); }},
      {"split depth", split_depth},
      {"repeat dequantizing", repeat_dequantizing},
      {"group", [](Graph& graph) { group(graph, {.role = usual_role, .max_nodes = 48}); }},
  };
}

std::unique_ptr<Target> make_target(Options options) {
  return std::make_unique<CpuTarget>(std::move(options));
}

}  // namespace kiln::cpu
