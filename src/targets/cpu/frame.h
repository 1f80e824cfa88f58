#pragma once

#include "runtime/thread_pool.h"
#include "targets/common/frame.h"
#include "targets/cpu/code/jit.h"
#include "targets/cpu/options.h"
#include "targets/cpu/workspace.h"

namespace kiln::cpu {

// The RunState that a Frame must be given.
struct CpuRun : RunState {
  ParallelRegion& region;
  Workspace& workspace;
};

// Its stages share one arena, which it borrows from each run's workspace.
class Frame final : public BasicFrame {
 public:
  Frame(const Schedule& schedule, const Jit& jit, const Options& options, size_t depth = 0);

 private:
  struct Stage {
    Sizes sizes;                   // the values of the schedule's, when it was planned
    std::vector<Lifetime> places;  // of the temporaries, which may need less
    int64_t arena_bytes = 0;
    int64_t scratch_bytes = 0;  // of one thread
  };

  void begin_run() override;
  void plan(size_t number, const Bindings& bindings) override;
  void run_stage(size_t number, RunState& state, const Tensors& destinations) override;
  const std::byte* host_memory(int slot) override { return memory_of(slot); }

  void place_temporaries(size_t number, std::vector<Lifetime> lifetimes);
  void move_arena(const std::byte* arena);
  void run_task(const Schedule::Task& task, const Sizes& sizes, CpuRun& run);
  bool is_in_place(const Schedule::Task& task) const;
  void run_guarded(const Schedule::Task& task, const Sizes& sizes, CpuRun& run);
  void launch(const Schedule::Task& task, const Sizes& sizes, CpuRun& run, const Sizes& addresses,
              std::byte* scratch, int64_t scratch_stride);
  void note_address(int slot);  // of its tensor
  std::byte* memory_of(int slot) const { return reinterpret_cast<std::byte*>(addresses_[slot]); }

  const Jit& jit_;
  const Options& options_;
  size_t depth_;
  std::vector<Stage> stages_;
  ArenaPlanner planner_;
  size_t placed_stages_ = 0;  // whose temporaries the planner has seen
  int64_t arena_ = 0;
  Sizes addresses_;  // by slot
  Sizes arguments_;
};

}  // namespace kiln::cpu
