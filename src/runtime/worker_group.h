#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/thread_pool.h"

namespace kiln {

// Worker threads, and the memory through which one leader at a time shares work with them. The
// leader is member 0. A group is never destroyed, so a worker that falls behind, by a step or by
// a whole run, can do no harm, and nobody has to wait for it.
class WorkerGroup {
 public:
  static constexpr int kMaxMembers = 256;

  ~WorkerGroup() = delete;

  // Activates `members`, the leader included, and starts the threads that are missing. Fewer
  // take part if the system refuses a thread.
  void activate(int members);
  void deactivate() { active_.store(0, std::memory_order_relaxed); }
  int size() const { return size_; }

  void parallel_for(const ParallelWork& work) noexcept;

 private:
  // One member's part of the current step. All that a handover touches is on one cache line, and
  // the next line stays empty because processors fetch lines in pairs.
  struct alignas(128) Share {
    // How many members may claim, above the number of items that nobody has claimed yet.
    std::atomic<uint64_t> range{0};
    std::atomic<int64_t> unfinished{0};
    std::atomic<int64_t> smallest_chunk{0};
    std::atomic<int> asleep{0};  // a futex
    // Only a member that has claimed items reads this: the step cannot end before they are done.
    ParallelWork work{};  // `items` is the end of this share
  };

  static void drain(Share& share, int member);
  void help(int member, int members);
  void await_work(int member);
  [[noreturn]] void serve(int member);
  bool start_worker(int member);

  std::array<Share, kMaxMembers> shares_;
  std::atomic<int> active_{0};
  int size_ = 1;
};

}  // namespace kiln
