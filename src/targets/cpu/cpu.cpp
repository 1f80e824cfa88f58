#include "targets/cpu/cpu.h"

#include "passes/direct_sums.h"
#include "passes/rewrite.h"
#include "runtime/idle_frames.h"
#include "targets/common/expand.h"
#include "targets/common/lower.h"
#include "targets/cpu/coded_matmul.h"
#include "targets/cpu/frame.h"
#include "targets/cpu/generator.h"
#include "targets/cpu/quantized/quantized.h"

namespace kiln::cpu {
namespace {

class CpuPlan final : public Plan {
 public:
  CpuPlan(Graph& graph, const Options& options)
      : threads_(options.threads),
        guards_buffers_(options.guards_buffers),
        jit_(options.machine, options.kernels) {
    Context context{options.machine, options.threads, options.tuning};
    CpuGenerator generator(context, jit_);
    program_ = lower(graph, generator);
    jit_.link(jit_.compile(threads_));
    schedule_ = make_schedule(program_, blank_profile_);
  }

  Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const override {
    Profile* profile = request.profile;
    if (profile != nullptr && profile->empty()) *profile = blank_profile_;
    Team team(threads_);
    RunState state{bindings, team, Profiler(profile), guards_buffers_};
    std::unique_ptr<Frame> frame = idle_frames_.take();
    if (!frame) frame = std::make_unique<Frame>(schedule_, jit_, threads_);
    Tensors results = frame->run(inputs, state, request.destinations);
    idle_frames_.keep(std::move(frame));
    return results;
  }

 private:
  int threads_;
  bool guards_buffers_;
  Jit jit_;
  Program program_;
  Profile blank_profile_;
  Schedule schedule_;
  mutable IdleFrames<Frame> idle_frames_;
};

void own_passes(Graph& graph) {
  keep_compared_sums_direct(graph);
  compute_on_codes(graph);
  apply_rules(graph, {keep_weights_coded});
}

Role role_of(const Node& node) {
  return node.as<CodedMatMul>() ? Role::Anchor : role_with_codes(node);
}

}  // namespace

void fuse(Graph& graph) {
  expand(graph, own_passes, /*pools_codes=*/true);
  repeat_dequantizing(graph);
  group(graph, {.role = role_of, .most_nodes = 48});
}

std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph, const Options& options) {
  return std::make_unique<CpuPlan>(*graph, options);
}

}  // namespace kiln::cpu
