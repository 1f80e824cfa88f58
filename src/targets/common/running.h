#pragma once

#include <chrono>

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

// The outputs of a host call, which share memory with nothing.
Tensors evaluate_on_host(const Schedule::Task& task, Bindings& bindings,
                         const std::function<const std::byte*(int slot)>& address_of,
                         const RegionRunner& run_region);

// Memory for the buffer in `slot`: the caller's, if it is a result that has a destination.
Tensor place_tensor(const Schedule& schedule, int slot, const Bindings& bindings,
                    const Tensors& destinations);

// Gives a run's results, and lets go of all other tensors that it made or was given.
Tensors take_results(const Schedule& schedule, Tensors& by_slot, const Bindings& bindings);

}  // namespace kiln
