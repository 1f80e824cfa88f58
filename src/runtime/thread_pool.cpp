#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/crew.h"
#include "runtime/quotas.h"

namespace kiln {

// Lends crews to teams, so that all teams together have no more workers than there are cores.
class ThreadPool {
 public:
  struct Loan {
    Crew* crew = nullptr;
    int members = 1;
  };

  Loan lend(int wanted) {
    const std::lock_guard lock(mutex_);
    // A team on its own gets what it asks for, even if that is more.
    const int members = std::min(wanted, std::max(cores_, wanted) - busy_workers_);
    if (members < 2) return {};
    if (idle_.empty()) idle_.push_back(new Crew);
    // The crew that came back last may still be spinning.
    auto choice = std::find_if(idle_.rbegin(), idle_.rend(),
                               [&](const Crew* crew) { return crew->size() >= members; });
    if (choice == idle_.rend()) choice = idle_.rbegin();
    Crew* crew = *choice;
    std::erase(idle_, crew);
    busy_workers_ += members - 1;
    return {crew, members};
  }

  void take_back(const Loan& loan) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(loan.crew);
    busy_workers_ -= loan.members - 1;
  }

 private:
  std::mutex mutex_;
  std::vector<Crew*> idle_;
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

Team::Team(int size) : size_(std::min(size, Crew::kMaxMembers)) {}

Team::~Team() {
  if (crew_ == nullptr || pool_ != current_pool) return;
  crew_->end_duty();
  pool_->take_back({crew_, size_});
}

void Team::hire() {
  pool_ = process_pool();
  const ThreadPool::Loan loan = pool_->lend(size_);
  crew_ = loan.crew;
  size_ = loan.members;
  if (crew_ != nullptr) crew_->begin_duty(size_);
}

void Team::share(const ParallelWork& work) {
  if (work.items <= 0) return;
  if (work.items > 1 && size_ > 1 && crew_ == nullptr) hire();
  if (work.items > 1 && crew_ != nullptr) {
    crew_->share(work);
  } else {
    work.run(work.context, 0, work.items, 0);
  }
}

}  // namespace kiln
