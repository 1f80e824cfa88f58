#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <fstream>
#include <functional>
#include <thread>
#include <vector>

#include "runtime/float_mode.h"
#include "runtime/thread_pool.h"

namespace kiln {
namespace {

using Body = std::function<void(int64_t begin, int64_t end, int member)>;

void share(ParallelRegion& region, int64_t items, Body body) {
  const auto run = [](void* context, int64_t begin, int64_t end, int member) {
    (*static_cast<Body*>(context))(begin, end, member);
  };
  region.parallel_for({run, &body, items});
}

// Whether each item ran once, and no two threads were one member at a time.
bool shares_soundly(ParallelRegion& region, int size, int64_t items) {
  std::vector<int> runs(items);
  std::vector<std::atomic<bool>> busy(size);
  std::atomic<bool> sound = true;
  share(region, items, [&](int64_t begin, int64_t end, int member) {
    if (begin >= end || member >= size || busy[member].exchange(true)) {
      sound = false;
      return;
    }
    for (int64_t i = begin; i < end; ++i) ++runs[i];
    if (begin % 7 == 3) std::this_thread::yield();
    busy[member] = false;
  });
  return sound && runs == std::vector<int>(items, 1);
}

// Runs `work` on a worker, by keeping the calling thread busy until one has.
void on_a_worker(const std::function<void()>& work) {
  ParallelRegion region(2);
  std::atomic<bool> done = false;
  share(region, 2, [&](int64_t /*begin*/, int64_t /*end*/, int member) {
    if (member == 1 && !done) {
      work();
      done = true;
    }
    while (!done) std::this_thread::yield();
  });
}

bool flushes_denormals() {
  volatile float tiny = 1e-40F;
  return tiny * 2 == 0;
}

bool is_asleep(pid_t thread) {
  std::string field;
  std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat") >> field >> field >> field;
  return field == "S";
}

TEST(ParallelRegion, RunsEachItemOnce) {
  for (const int size : {1, 2, 8, 3}) {
    ParallelRegion region(size);
    for (const int64_t items : {0, 1, 2, 3, 7, 64, 1001}) {
      EXPECT_TRUE(shares_soundly(region, size, items)) << size << " members, " << items << " items";
    }
  }
}

TEST(ParallelRegion, CallsWithAFewRanges) {
  ParallelRegion region(2);
  std::atomic<int> calls = 0;
  std::atomic<int64_t> items = 0;
  share(region, int64_t{1} << 40, [&](int64_t begin, int64_t end, int /*member*/) {
    ++calls;
    items += end - begin;
  });
  EXPECT_EQ(items, int64_t{1} << 40);
  EXPECT_LE(calls, 12);
}

TEST(ParallelRegion, OthersTakeOverMostOfASlowMembersShare) {
  constexpr int64_t kShare = 1024;
  ParallelRegion region(4);
  std::atomic<int64_t> claimed = 0;
  std::atomic<int64_t> by_the_slow = 0;
  share(region, 4 * kShare, [&](int64_t begin, int64_t end, int member) {
    claimed += end - begin;
    if (member == 0) by_the_slow += end - begin;
    // The others start after the leader, which ends its first chunk only after them.
    while (member == 0 ? claimed < 4 * kShare : by_the_slow == 0) {
      std::this_thread::yield();
    }
  });
  EXPECT_EQ(by_the_slow, kShare / 4);
}

TEST(ParallelRegion, WorksInsideAnotherAndOnManyThreads) {
  const auto run_regions = [] {
    for (int round = 0; round < 100; ++round) {
      const int size = 2 + round % 4;
      ParallelRegion outer(size);
      ASSERT_TRUE(shares_soundly(outer, size, round));
      ParallelRegion inner(6);
      ASSERT_TRUE(shares_soundly(inner, 6, 20));
      ASSERT_TRUE(shares_soundly(outer, size, 20));
    }
  };
  const std::jthread first(run_regions);
  const std::jthread second(run_regions);
  run_regions();
}

TEST(ParallelRegion, WorkersSleepAndWakeAgain) {
  for (int round = 0; round < 2; ++round) {
    pid_t worker = 0;
    on_a_worker([&] { worker = gettid(); });
    for (int i = 0; i < 10000 && !is_asleep(worker); ++i) usleep(1000);
    EXPECT_TRUE(is_asleep(worker));
  }
}

TEST(ParallelRegion, WorkersKeepDenormalsAndBlockSignals) {
  const FloatMode callers(Denormals::Flushed);
  on_a_worker([] {
    EXPECT_FALSE(flushes_denormals());
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_TRUE(sigismember(&blocked, SIGINT));
  });
}

TEST(ParallelRegion, AForkedChildGetsNewWorkersAndExits) {
  on_a_worker([] {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    on_a_worker([] {});
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(AvailableThreads, FollowsTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_threads(), 1);
    EXPECT_EQ(default_threads(), 1);
  }).join();
}

TEST(FloatMode, RestoresTheCallersMode) {
  std::fesetround(FE_UPWARD);
  volatile float one = 1;
  {
    const FloatMode mode(Denormals::Flushed);
    EXPECT_TRUE(flushes_denormals());
    EXPECT_EQ(one + 1e-20F, 1);
  }
  EXPECT_FALSE(flushes_denormals());
  EXPECT_GT(one + 1e-20F, 1);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace kiln
