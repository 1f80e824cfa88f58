#include "runtime/worker_group.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "runtime/float_mode.h"

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;

// How long a worker spins before it sleeps: long enough to bridge the gap between two runs, or
// within a run, a step that the leader does alone.
constexpr std::chrono::microseconds kSpinWhileInactive{50};
constexpr std::chrono::microseconds kSpinWhileActive{5000};

// Chunks shrink down to this fraction of a share, which bounds both their number and the imbalance.
constexpr int64_t kFinestSplit = 16;
// A chunk is what is left of a share, divided by the members or by this if it is less. An
// efficiency core that took half of it would still be at work long after the others had finished.
constexpr int kMaxDivisor = 4;

constexpr int kItemBits = 48;

uint64_t make_range(int members, int64_t items) {
  return static_cast<uint64_t>(members) << kItemBits | static_cast<uint64_t>(items);
}
int members_of(uint64_t range) { return static_cast<int>(range >> kItemBits); }
int64_t items_of(uint64_t range) {
  return static_cast<int64_t>(range & ((uint64_t{1} << kItemBits) - 1));
}

// Waits a moment. Every few tens of microseconds it yields, in case the thread that it waits for
// needs this core.
class Spinner {
 public:
  void pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
    if (++spins_ % 1024 == 0) std::this_thread::yield();
  }
  bool should_check_clock() const { return spins_ % 64 == 0; }

 private:
  unsigned spins_ = 0;
};

void futex(std::atomic<int>& word, int operation, int value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

// Threads that start while this lives leave the host program's signals to its own threads.
class BlockSignals {
 public:
  BlockSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    // A fault goes to the thread that caused it, and a crash reporter should see it.
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &old_);
  }
  ~BlockSignals() { pthread_sigmask(SIG_SETMASK, &old_, nullptr); }

 private:
  sigset_t old_{};
};

}  // namespace

void WorkerGroup::activate(int members) {
  while (size_ < members && start_worker(size_)) ++size_;
  active_.store(std::min(members, size_), std::memory_order_relaxed);
}

bool WorkerGroup::start_worker(int member) {
  const BlockSignals blocked;
  try {
    std::thread([this, member] { serve(member); }).detach();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

void WorkerGroup::parallel_for(const ParallelWork& work) noexcept {
  const int members = active_.load(std::memory_order_relaxed);
  int64_t begin = 0;
  for (int member = 0; member < members; ++member) {
    const int64_t end = (work.items * (member + 1) + members - 1) / members;
    const int64_t items = end - begin;
    Share& share = shares_[member];
    share.work = {work.run, work.context, end};
    share.unfinished.store(items, std::memory_order_relaxed);
    share.smallest_chunk.store((items + kFinestSplit - 1) / kFinestSplit,
                               std::memory_order_relaxed);
    share.range.store(make_range(members, items), std::memory_order_release);
    begin = end;
  }

  // Either a worker on its way to sleep sees its range, or this sees that it sleeps.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int member = 1; member < members; ++member) {
    Share& share = shares_[member];
    if (share.asleep.load() != 0 && items_of(share.range.load()) > 0) {
      share.asleep.store(0);
      futex(share.asleep, FUTEX_WAKE_PRIVATE, 1);
    }
  }

  help(0, members);
  Spinner spinner;
  for (int member = 0; member < members; ++member) {
    while (shares_[member].unfinished.load(std::memory_order_acquire) != 0) spinner.pause();
  }
}

// Claims and runs chunks until the share has none left. A range that was read in one step and is
// claimed in a later one is still sound, since all else about the work is read after the claim.
void WorkerGroup::drain(Share& share, int member) {
  int64_t finished = 0;
  uint64_t range = share.range.load(std::memory_order_relaxed);
  while (items_of(range) > 0 && member < members_of(range)) {
    const int64_t left = items_of(range);
    const int64_t smallest = share.smallest_chunk.load(std::memory_order_relaxed);
    const int divisor = std::min(members_of(range), kMaxDivisor);
    const int64_t chunk = std::min(left, std::max((left + divisor - 1) / divisor, smallest));
    if (!share.range.compare_exchange_weak(range, range - chunk, std::memory_order_acquire,
                                           std::memory_order_relaxed)) {
      continue;
    }
    const int64_t begin = share.work.items - left;
    share.work.run(share.work.context, begin, begin + chunk, member);
    finished += chunk;
    range -= chunk;
  }
  if (finished > 0) share.unfinished.fetch_sub(finished, std::memory_order_release);
}

// Its own share first, then those of the others.
void WorkerGroup::help(int member, int members) {
  for (int owner = member; owner < members; ++owner) drain(shares_[owner], member);
  for (int owner = 0; owner < member; ++owner) drain(shares_[owner], member);
}

void WorkerGroup::await_work(int member) {
  Share& share = shares_[member];
  Spinner spinner;
  Clock::time_point idle_since = Clock::now();
  Clock::time_point last_active = idle_since;
  while (items_of(share.range.load(std::memory_order_relaxed)) == 0) {
    spinner.pause();
    if (!spinner.should_check_clock()) continue;
    const Clock::time_point now = Clock::now();
    if (member < active_.load(std::memory_order_relaxed)) last_active = now;
    if (now - last_active < kSpinWhileInactive && now - idle_since < kSpinWhileActive) continue;

    share.asleep.store(1);
    if (items_of(share.range.load()) == 0) futex(share.asleep, FUTEX_WAIT_PRIVATE, 1);
    share.asleep.store(0);
    // The others may have done its share by now, but the next step will come soon.
    idle_since = last_active = Clock::now();
  }
}

void WorkerGroup::serve(int member) {
  pthread_setname_np(pthread_self(), "graphkiln");
  const FloatMode mode;  // in place of that of the thread that started this one
  while (true) {
    await_work(member);
    help(member, members_of(shares_[member].range.load(std::memory_order_relaxed)));
  }
}

}  // namespace kiln
