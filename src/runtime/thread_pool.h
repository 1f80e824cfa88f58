#pragma once

#include <cstdint>

namespace kiln {

class WorkerGroup;
class ThreadPool;

// The logical processors that the affinity mask and the cgroup quota allow.
int available_threads();
// Likewise, the physical cores. A core's second thread would share its arithmetic units and caches.
int default_threads();

// Work made of independent items. `member` is below the region's size, and is that of no other
// thread at the time. `run` must not throw, nor share work on the region that runs it.
struct ParallelWork {
  void (*run)(void* context, int64_t begin, int64_t end, int member);
  void* context;
  int64_t items;
};

// The calling thread and some workers of the process's pool, for the length of one run. Workers
// are woken when first needed, spin between steps, and sleep once the region is gone. A region gets
// fewer workers than it asks for while other regions hold them. A forked child starts a new pool.
class ParallelRegion {
 public:
  explicit ParallelRegion(int size);
  ~ParallelRegion();
  ParallelRegion(const ParallelRegion&) = delete;
  ParallelRegion& operator=(const ParallelRegion&) = delete;

  // Each member starts on its own share of the items, the same from step to step so that its data
  // stays in its cache, and then helps the others. It returns when all items are done.
  void parallel_for(const ParallelWork& work);

 private:
  void acquire_workers();

  int size_;
  ThreadPool* pool_ = nullptr;
  WorkerGroup* workers_ = nullptr;
};

}  // namespace kiln
