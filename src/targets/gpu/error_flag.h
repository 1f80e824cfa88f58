#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "runtime/plan.h"
#include "targets/gpu/source/kernel.h"

// How a kernel's failure reaches the caller: at once if the run waits for the device, and otherwise
// through its results and a report that the host looks at later.
namespace kiln::gpu {

// Names a thread. Unlike an id, it is never given to another, and it tells when that has ended.
class ThreadToken {
 public:
  static ThreadToken current();

  bool has_ended() const { return life_.expired(); }
  bool is_current() const;

 private:
  std::weak_ptr<const void> life_;
};

// The kernel that ends a run which does not wait. After a failure it sets every bit of a result,
// which makes floats NaN, and writes the report. It is built on first use, by any thread.
class Poison {
 public:
  Poison(Device& device, KernelCache& cache) : device_(device), cache_(cache) {}

  const Function* function();

 private:
  Device& device_;
  KernelCache& cache_;
  std::once_flag once_;
  std::unique_ptr<Function> function_;
};

// The word in which one frame's kernels record a failure: the number of their step, plus one.
// Nothing clears it, so the runs that were queued behind a failed one fail too.
class ErrorFlag {
 public:
  // `steps` describes the steps by number.
  ErrorFlag(Device& device, Queue& queue, std::shared_ptr<const Profile> steps);

  KernelArgument word() const { return {word_.get(), 0}; }

  // For a run that waits: the first, then Queue::wait(), and then the second.
  void download(Queue& queue);
  void check();

  // For one that does not: queues the poison for `results`, and gives the run a number.
  int defer(Queue& queue, Poison& poison, const Tensors& results);
  bool is_spent() const;  // so that its frame must be dropped

  // Any thread may call these. They never wait, and know only what the device has done so far.
  bool has_failed(int run) const;
  bool is_reported() const { return is_reported_; }  // to any thread
  bool is_reported_to_this_thread() const;
  [[noreturn]] void raise_deferred();

 private:
  int64_t report() const { return std::atomic_ref(*report_on_host_).load(); }
  [[noreturn]] void raise(int32_t failure);

  Device& device_;
  std::shared_ptr<const Profile> steps_;
  std::unique_ptr<Memory> word_;
  int32_t word_on_host_ = 0;

  // The first run that failed in the high half, and its word in the low one.
  std::unique_ptr<Memory> report_;
  int64_t downloaded_report_ = 0;
  int64_t* report_on_host_ = &downloaded_report_;  // or the report itself, if that is mapped
  int deferred_runs_ = 0;
  std::atomic<bool> is_reported_ = false;
  mutable std::mutex mutex_;
  std::vector<ThreadToken> reported_to_;
};

// What will become of a run that did not wait. Without a flag, it cannot fail.
struct DeferredError {
  std::shared_ptr<ErrorFlag> flag;
  int run = 0;

  bool has_failed() const { return flag && flag->has_failed(run); }
  void check() const {
    if (has_failed()) flag->raise_deferred();
  }
};

}  // namespace kiln::gpu
