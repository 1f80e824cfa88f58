#pragma once

#include "runtime/idle_pool.h"
#include "targets/common/frame.h"
#include "targets/gpu/arena.h"
#include "targets/gpu/module.h"
#include "targets/gpu/residency.h"
#include "targets/gpu/stream.h"

namespace kiln::gpu {

// What a frame shares with those of its regions.
struct FrameContext {
  const Module& module;
  const Residencies& residencies;
  std::shared_ptr<ErrorFlag> error_flag;
  // These two are those of the run in progress.
  Stream* stream = nullptr;
  const Request* request = nullptr;
};

// Its tensors may lie on either side. After a run fails, drain the stream and drop the frame.
class Frame final : public BasicFrame {
 public:
  Frame(const Schedule& schedule, const FrameContext& context, bool is_region = false);

 private:
  // What a task does at the sizes for which its stage was planned. The first of a stretch of
  // kernels launches them all.
  struct Call {
    std::vector<Dispatch> dispatches;
    std::vector<const Schedule::Task*> tasks;  // one for each dispatch
    bool can_fail = false;
    bool has_run = false;
    std::unique_ptr<CommandGraph> commands;
  };

  // A device's memory cannot grow where it lies, so each stage has an arena of its own.
  struct Stage {
    DeviceArena arena;
    Slack slack;
    std::vector<Call> calls;
  };

  void begin_run() override;
  void plan(size_t number, const Bindings& bindings) override;
  void run_stage(size_t number, RunState& state, const Tensors& destinations) override;
  Tensors end_run(const Bindings& bindings) override;
  const std::byte* host_memory(int slot) override;

  Stream& stream() const { return *context_.stream; }
  void bind_aliases();
  void place_temporaries(size_t number, const Bindings& bindings);
  void add_dispatch(const Schedule::Task& task, Call& call, const Bindings& bindings) const;
  KernelArgument address(int slot, int64_t offset) const;
  void run_task(const Schedule::Task& task, Call& call, RunState& state,
                const Tensors& destinations);
  void launch(Call& call);
  void launch_profiled(const Call& call, RunState& state);
  void transfer(const Schedule::Task& task, RunState& state, const Tensors& destinations);
  Tensor make_room(int slot, RunState& state, const Tensors& destinations) const;
  bool may_stay(size_t result) const;
  void run_host_step(const Schedule::Task& task, RunState& state);
  void run_control(const Schedule::Task& task, RunState& state);
  Tensors control_inputs(const Schedule::Task& task, const Bindings& bindings);
  void place_loop_inputs(const Schedule::Task& task, Tensors& inputs);

  const FrameContext& context_;
  const Module& module_;
  const Residency& residency_;
  bool is_region_;
  std::vector<KernelArgument> addresses_;  // these two by slot
  std::vector<uint64_t> aliased_blocks_;   // their serials, or 0 for the arena
  std::vector<Stage> stages_;
};

}  // namespace kiln::gpu
