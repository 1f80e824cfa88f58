#pragma once

#include <cstdint>

namespace kiln {

class Crew;
class ThreadPool;

// What the affinity mask and the cgroup quota allow.
int available_threads();

// Work made of independent items. `member` is below the team's size, and is that of no other
// thread at the time. `run` must not throw, nor share work on the team that runs it.
struct ParallelWork {
  void (*run)(void* context, int64_t begin, int64_t end, int member);
  void* context;
  int64_t items;
};

// The calling thread and some workers of the process's pool, for the length of one run. Workers
// are woken when first needed, spin between steps, and sleep once the team is gone. A team gets
// fewer workers than it asks for while other teams hold them. A forked child starts a new pool.
class Team {
 public:
  explicit Team(int size);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  // Each member starts on its own share of the items, the same from step to step so that its data
  // stays in its cache, and then helps the others. It returns when all items are done.
  void share(const ParallelWork& work);

 private:
  void hire();

  int size_;
  ThreadPool* pool_ = nullptr;
  Crew* crew_ = nullptr;
};

}  // namespace kiln
