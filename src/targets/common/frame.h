#pragma once

#include <chrono>
#include <span>

#include "base/error.h"
#include "runtime/result_pool.h"
#include "targets/common/schedule.h"

// What every target does in running a schedule.
namespace kiln {

// Adds the cost of one run's steps to a profile, if there is one.
class Profiler {
 public:
  explicit Profiler(Profile* profile) : profile_(profile) {}

  bool is_on() const { return profile_ != nullptr; }
  void add(const Schedule::Task& task, double seconds, const Bindings& bindings);

  // Runs `work`, and gives the task the time that its regions' steps have not claimed.
  template <class Work>
  void time(const Schedule::Task& task, const Bindings& bindings, Work work) {
    if (!is_on()) return work();
    const double claimed = claimed_seconds_;
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    add(task, elapsed.count() - (claimed_seconds_ - claimed), bindings);
  }

 private:
  Profile* profile_;
  double claimed_seconds_ = 0;
};

// What one run shares among its program and the programs of its regions.
struct RunState {
  Bindings& bindings;
  Profiler profiler;
  ResultPool& results;
};

// All that running a schedule changes. A frame serves one run at a time, and a run at the last
// run's sizes plans nothing. After a run fails, drop the frame.
class BasicFrame {
 public:
  virtual ~BasicFrame() = default;

  // `destinations` are as in a Request.
  Tensors run(const Tensors& inputs, RunState& state, const Tensors& destinations = {});

 protected:
  using MakeFrame = std::function<std::unique_ptr<BasicFrame>(const Schedule& region)>;

  BasicFrame(const Schedule& schedule, const MakeFrame& make_frame);

  virtual void begin_run() = 0;  // The inputs are in their slots.
  // Places a stage's temporaries, and works out its launches. The stages after it come next.
  virtual void plan(size_t stage, const Bindings& bindings) = 0;
  virtual void run_stage(size_t stage, RunState& state, const Tensors& destinations) = 0;
  virtual Tensors end_run(const Bindings& bindings) { return take_results(bindings); }
  virtual const std::byte* host_memory(int slot) = 0;

  // Runs a task, with its time in the profile and its origin in any error.
  template <class Work>
  static void as_step(const Schedule::Task& task, RunState& state, Work work) {
    with_context([&] { return to_string(task.step->origin); },
                 [&] { state.profiler.time(task, state.bindings, work); });
  }
  // Puts the outputs of a host call in their slots, and gives those. They share memory with
  // nothing.
  std::span<const int> run_on_host(const Schedule::Task& task, RunState& state);
  Tensors run_region(const Schedule& region, const Tensors& arguments, RunState& state) {
    return regions_.at(&region)->run(arguments, state);
  }
  // Memory for the buffer in `slot`: the caller's, if it is a result that has a destination.
  Tensor allocate(int slot, RunState& state, const Tensors& destinations) const;
  // Gives a run's results, and lets go of all other tensors that it made or was given.
  Tensors take_results(const Bindings& bindings);
  void forget_plans(size_t first_stage);

  const Schedule& schedule_;
  Tensors tensors_;  // by slot

 private:
  std::vector<std::optional<Sizes>> planned_for_;  // the values of each stage's symbols
  std::unordered_map<const Schedule*, std::unique_ptr<BasicFrame>> regions_;
};

}  // namespace kiln
