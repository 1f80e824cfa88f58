#include "targets/cpu/cpu.h"

#include "runtime/float_mode.h"
#include "targets/cpu/executor.h"
#include "targets/cpu/lower.h"

namespace kiln::cpu {
namespace {

class CpuPlan final : public Plan {
 public:
  CpuPlan(Graph& graph, const Options& options) : threads_(options.threads), jit_(options.machine) {
    Context context{options.machine, options.threads};
    program_ = lower(graph, context, jit_);
    jit_.compile(threads_);
    executor_.emplace(program_, jit_, threads_, blank_profile_);
  }

  Tensors run(const Tensors& inputs, Bindings& bindings, Profile* profile) const override {
    if (profile != nullptr && profile->empty()) *profile = blank_profile_;
    const FlushDenormals flush;
    Team team(threads_);
    RunState state{bindings, team, profile};
    return executor_->run(inputs, state);
  }

 private:
  int threads_;
  Jit jit_;
  Program program_;
  Profile blank_profile_;
  std::optional<Executor> executor_;
};

}  // namespace

std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph, const Options& options) {
  return std::make_unique<CpuPlan>(*graph, options);
}

}  // namespace kiln::cpu
