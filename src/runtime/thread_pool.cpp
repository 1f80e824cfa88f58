#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/quotas.h"
#include "runtime/worker_group.h"

namespace kiln {

// Lends groups to regions, so that all regions together have no more workers than there are cores.
class ThreadPool {
 public:
  struct Loan {
    WorkerGroup* workers = nullptr;
    int members = 1;
  };

  Loan lend(int wanted) {
    const std::lock_guard lock(mutex_);
    // A region on its own gets what it asks for, even if that is more.
    const int members = std::min(wanted, std::max(cores_, wanted) - busy_workers_);
    if (members < 2) return {};
    if (idle_.empty()) idle_.push_back(new WorkerGroup);
    // The group that came back last may still be spinning.
    auto choice = std::find_if(idle_.rbegin(), idle_.rend(), [&](const WorkerGroup* workers) {
      return workers->size() >= members;
    });
    if (choice == idle_.rend()) choice = idle_.rbegin();
    WorkerGroup* workers = *choice;
    std::erase(idle_, workers);
    busy_workers_ += members - 1;
    return {workers, members};
  }

  void take_back(const Loan& loan) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(loan.workers);
    busy_workers_ -= loan.members - 1;
  }

 private:
  std::mutex mutex_;
  std::vector<WorkerGroup*> idle_;
  int cores_ = available_threads();
  int busy_workers_ = 0;
};

namespace {

// Never destroyed, since workers outlive main().
std::atomic<ThreadPool*> current_pool{nullptr};

// A child has none of the workers, and may have inherited the mutex locked, so it abandons the
// pool.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

ThreadPool* process_pool() {
  ThreadPool* pool = current_pool;
  if (pool != nullptr) return pool;
  auto fresh = std::make_unique<ThreadPool>();
  return current_pool.compare_exchange_strong(pool, fresh.get()) ? fresh.release() : pool;
}

}  // namespace

int available_threads() {
  std::array<cpu_set_t, 8> mask{};  // room for as many processors as Linux supports
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return 1;
  const int allowed = CPU_COUNT_S(sizeof(mask), mask.data());
  return std::min(allowed, cpu_quota().value_or(allowed));
}

ParallelRegion::ParallelRegion(int size) : size_(std::min(size, WorkerGroup::kMaxMembers)) {}

ParallelRegion::~ParallelRegion() {
  if (workers_ == nullptr || pool_ != current_pool) return;
  workers_->deactivate();
  pool_->take_back({workers_, size_});
}

void ParallelRegion::acquire_workers() {
  pool_ = process_pool();
  const ThreadPool::Loan loan = pool_->lend(size_);
  workers_ = loan.workers;
  size_ = loan.members;
  if (workers_ != nullptr) workers_->activate(size_);
}

void ParallelRegion::parallel_for(const ParallelWork& work) {
  if (work.items <= 0) return;
  if (work.items > 1 && size_ > 1 && workers_ == nullptr) acquire_workers();
  if (work.items > 1 && workers_ != nullptr) {
    workers_->parallel_for(work);
  } else {
    work.run(work.context, 0, work.items, 0);
  }
}

}  // namespace kiln
