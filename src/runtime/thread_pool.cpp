#include "runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/quotas.h"
#include "runtime/topology.h"
#include "runtime/worker_group.h"

namespace kiln {

// Lends groups to regions, so that all regions together have no more workers than processors.
class ThreadPool {
 public:
  struct Loan {
    WorkerGroup* workers = nullptr;
    int members = 1;
  };

  Loan lend(int wanted) {
    const std::lock_guard lock(mutex_);
    // A region on its own gets what it asks for, even if that is more.
    const int members = std::min(wanted, std::max(processors_, wanted) - busy_workers_);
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
  int processors_ = available_threads();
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
  const int allowed = static_cast<int>(allowed_processors().size());
  return std::min(allowed, cpu_quota().value_or(allowed));
}

int default_threads() {
  const int available = available_threads();
  if (available == 1) return 1;
  static const std::vector<Processors> kCores = read_cores();
  return std::min(available, count_cores(allowed_processors(), kCores));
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
