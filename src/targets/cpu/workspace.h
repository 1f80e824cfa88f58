#pragma once

#include <deque>

#include "base/memory_budget.h"
#include "runtime/arena.h"
#include "runtime/idle_pool.h"

namespace kiln::cpu {

// The memory in which one run works, whichever plan of its model it runs. It counts towards the
// memory limit, and shrinks when runs have stayed small for a while.
class Workspace {
 public:
  explicit Workspace(int threads) : threads_(threads) {}

  // For the temporaries of a program that lies within `depth` regions. Growing may move them.
  std::byte* arena(size_t depth, int64_t bytes);

  void reserve_scratch(int64_t bytes);  // for each thread
  std::byte* scratch() const { return scratch_.memory.data(); }
  int64_t scratch_stride() const { return scratch_.charge.bytes() / threads_; }
  int64_t next_launch() { return ++launches_; }

  bool trim();  // frees what this run has not needed so far, and tells whether there was any

  void end_run();

 private:
  struct Buffer {
    MemoryCharge charge;
    Arena memory;
    int64_t needed = 0;  // in this run
    Slack slack;

    bool reserve(int64_t bytes);  // and tells whether it grew
    void end_run();
  };

  int threads_;
  std::deque<Buffer> arenas_;
  Buffer scratch_;
  int64_t launches_ = 0;
};

}  // namespace kiln::cpu
