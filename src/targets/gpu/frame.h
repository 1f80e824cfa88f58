#pragma once

#include "runtime/idle_pool.h"
#include "targets/common/frame.h"
#include "targets/gpu/arena.h"
#include "targets/gpu/module.h"
#include "targets/gpu/stream.h"

namespace kiln::gpu {

// After a run fails, drop the stream and then the frame.
class Frame final : public BasicFrame {
 public:
  // With an interop, its inputs and results lie on the device: see Request.
  Frame(const Schedule& schedule, const Module& module, Stream& stream, Interop* interop = nullptr);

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

  void place_temporaries(size_t number, const Bindings& bindings);
  void add_dispatch(const Schedule::Task& task, Call& call, const Bindings& bindings) const;
  KernelArgument address(int slot, int64_t offset) const;
  void run_task(const Schedule::Task& task, Call& call, RunState& state,
                const Tensors& destinations);
  void launch(Call& call);
  void launch_profiled(const Call& call, RunState& state);
  void transfer(const Schedule::Task& task, RunState& state, const Tensors& destinations);
  bool is_shared_result(int slot) const;

  const Module& module_;
  Stream& stream_;
  Interop* interop_;
  std::vector<KernelArgument> addresses_;  // these two by slot
  std::vector<bool> is_on_device_;         // whether the tensor is one of the interop's
  std::vector<Stage> stages_;
};

}  // namespace kiln::gpu
