#pragma once

#include <array>
#include <atomic>
#include <unordered_map>

#include "runtime/plan.h"
#include "runtime/thread_pool.h"
#include "targets/cpu/code/jit.h"
#include "targets/cpu/program.h"

namespace kiln::cpu {

// What one run shares among its program and the programs of its regions.
struct RunState {
  Bindings& bindings;
  Team& team;
  Profile* profile;
  double profiled_seconds = 0;
};

// Runs a program. It is immutable: all that a run changes is in a Frame, and frames are reused, so
// a run at the last run's sizes plans and allocates nothing but its results.
class Executor {
 public:
  // Adds an entry to `blank_profile` for each step. The program and `jit` must outlive it.
  Executor(const Program& program, const Jit& jit, int threads, Profile& blank_profile);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  Tensors run(const Tensors& inputs, RunState& state) const;

 private:
  struct Task;
  struct Stage;
  struct Prepared;
  struct Frame;

  int slot_of(const std::shared_ptr<Buffer>& buffer);
  void add_stage(const Segment& segment, const Jit& jit, Profile& blank_profile);
  void find_lifetimes();

  std::unique_ptr<Frame> take_frame() const;
  void keep_frame(std::unique_ptr<Frame> frame) const;
  void prepare(size_t stage, Frame& frame, const Bindings& bindings) const;
  void run_stage(size_t stage, Frame& frame, RunState& state) const;

  const Program& program_;
  int threads_;
  std::vector<const Buffer*> buffers_;  // by slot; slot 0 stands for none, at address 0
  std::unordered_map<const Buffer*, int> slots_;
  std::vector<int> parameter_slots_;
  std::vector<int> result_slots_;
  std::vector<int> tensor_slots_;  // those that hold a tensor during a run
  std::vector<Stage> stages_;
  // No lock guards these, since a fork could copy it in the locked state.
  mutable std::array<std::atomic<Frame*>, 16> idle_frames_{};
};

}  // namespace kiln::cpu
