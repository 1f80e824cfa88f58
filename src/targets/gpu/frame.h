#pragma once

#include "targets/common/running.h"
#include "targets/gpu/module.h"
#include "targets/gpu/stream.h"

namespace kiln::gpu {

// What one run shares among its program and the programs of its regions.
struct RunState {
  Bindings& bindings;
  Profiler profiler;
};

// All that running a schedule changes. A frame serves one run at a time, and a run at the last
// run's sizes plans nothing. After a run fails, drop the stream and then the frame.
class Frame {
 public:
  // With an exchange, its inputs and results lie on the device: see Request.
  Frame(const Schedule& schedule, const Module& module, Stream& stream,
        Exchange* exchange = nullptr);

  // Results go to `destinations` where there are any: see Request.
  Tensors run(const Tensors& inputs, RunState& state, const Tensors& destinations = {});

 private:
  // What a task does at the sizes for which its stage was prepared. The first of a stretch of
  // kernels launches them all.
  struct Call {
    std::vector<Dispatch> dispatches;
    std::vector<const Schedule::Task*> tasks;  // one for each dispatch
    bool can_fail = false;
    bool has_run = false;
    std::unique_ptr<Recording> recording;
    std::vector<Frame> regions;
  };

  struct Prepared {
    std::optional<Sizes> symbol_values;
    std::unique_ptr<Memory> arena;
    int64_t arena_bytes = 0;
    std::vector<Call> calls;
  };

  void prepare(size_t stage_number, const Bindings& bindings);
  void place_temporaries(const Schedule::Stage& stage, Prepared& prepared,
                         const Bindings& bindings);
  void add_dispatch(const Schedule::Task& task, Call& call, const Bindings& bindings) const;
  Word address(int slot, int64_t offset) const;

  void run_task(const Schedule::Task& task, Call& call, RunState& state,
                const Tensors& destinations);
  void launch(Call& call);
  void launch_profiled(const Call& call, RunState& state);
  void transfer(const Schedule::Task& task, const Bindings& bindings, const Tensors& destinations);
  void run_on_host(const Schedule::Task& task, Call& call, RunState& state);
  bool is_shared_result(int slot) const;
  const Tensor& on_host(int slot);
  Tensors finish(const Bindings& bindings);

  const Schedule& schedule_;
  const Module& module_;
  Stream& stream_;
  Exchange* exchange_;
  std::vector<Word> addresses_;  // these three by slot
  Tensors tensors_;
  std::vector<bool> is_on_device_;  // whether the tensor is one of the exchange's
  std::vector<Prepared> stages_;
};

}  // namespace kiln::gpu
