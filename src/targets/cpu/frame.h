#pragma once

#include "base/memory_budget.h"
#include "runtime/thread_pool.h"
#include "targets/common/running.h"
#include "targets/cpu/code/jit.h"

namespace kiln::cpu {

// What one run shares among its program and the programs of its regions.
struct RunState {
  Bindings& bindings;
  Team& team;
  Profiler profiler;
  bool guards_buffers;
};

// An arena that counts towards the model's memory limit.
class ChargedArena {
 public:
  void reserve(int64_t bytes);
  std::byte* data() const { return arena_.data(); }

 private:
  MemoryCharge charge_;
  Arena arena_;
};

// All that running a schedule changes. A frame serves one run at a time, and a run at the last
// run's sizes plans nothing and allocates only its results. After a run fails, drop the frame.
class Frame {
 public:
  Frame(const Schedule& schedule, const Jit& jit, int threads);

  // `destinations` are as in a Request.
  Tensors run(const Tensors& inputs, RunState& state, const Tensors& destinations = {});

 private:
  // A task's sizes, for the values that the symbols had when its stage was prepared.
  struct Call {
    Sizes offsets;
    int64_t items = 0;
    bool is_shared = false;
    std::vector<Frame> regions;
  };

  struct Prepared {
    std::optional<Sizes> symbol_values;
    std::vector<Call> calls;
    ChargedArena arena;
  };

  void prepare(const Schedule::Stage& stage, Prepared& prepared, const Bindings& bindings);
  void place_temporaries(const Schedule::Stage& stage, ChargedArena& arena,
                         const Bindings& bindings);
  void prepare_call(const Launch& launch, Call& call, const Bindings& bindings);

  void run_stage(const Schedule::Stage& stage, Prepared& prepared, RunState& state,
                 const Tensors& destinations);
  void run_kernel(const Schedule::Task& task, const Call& call, RunState& state);
  void run_guarded(const Schedule::Task& task, const Call& call, RunState& state);
  void launch(const Schedule::Task& task, const Call& call, Team& team, const Sizes& addresses,
              std::byte* scratch, int64_t scratch_stride);
  void run_on_host(const Schedule::Task& task, Call& call, RunState& state);
  void hold(int slot, Tensor tensor);
  std::byte* memory_of(int slot) const { return reinterpret_cast<std::byte*>(addresses_[slot]); }

  const Schedule& schedule_;
  const Jit& jit_;
  int threads_;
  Sizes addresses_;  // these two by slot
  Tensors tensors_;
  std::vector<Prepared> stages_;
  Sizes arguments_;
  ChargedArena scratch_;
  int64_t scratch_bytes_ = 0;  // of one thread
  int64_t launches_ = 0;
};

}  // namespace kiln::cpu
