#include "runtime/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "base/memory_budget.h"
#include "runtime/thread_pool.h"

namespace kiln {
namespace {

struct Queue {
  Jobs jobs;
  BudgetScope* budget = BudgetScope::current();
  std::atomic<size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;

  // Jobs differ too much in cost for fixed shares.
  void drain(int thread) {
    for (size_t i = next++; i < jobs.size() && !has_failed; i = next++) {
      std::exchange(jobs[i], nullptr)(thread);
    }
  }

  static void work(void* context, int64_t /*begin*/, int64_t /*end*/, int thread) {
    auto& queue = *static_cast<Queue*>(context);
    try {
      BudgetScope::join(queue.budget, [&] { queue.drain(thread); });
    } catch (...) {
      if (!queue.has_failed.exchange(true)) queue.failure = std::current_exception();
    }
  }
};

}  // namespace

void parallel_for(Jobs jobs, int threads) {
  threads = static_cast<int>(std::min<int64_t>(threads, std::ssize(jobs)));
  Queue queue{std::move(jobs)};
  ParallelRegion(threads).parallel_for({Queue::work, &queue, threads});
  if (queue.failure) std::rethrow_exception(queue.failure);
}

}  // namespace kiln
