#include "emulator/threads.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "emulator/interface.h"

Index blockDim, blockIdx, threadIdx;
char* shared_memory;

namespace kiln::emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr size_t kMaxThreads = 4096;  // of a cluster
constexpr size_t kGuardBytes = 4096;
constexpr char kPoison = -1;  // which makes a NaN of any float

struct Barrier {
  int arrive(size_t expected) {
    const int mine = round;
    if (++arrived == expected) {
      arrived = 0;
      ++round;
    }
    return mine;
  }

  size_t arrived = 0;
  int round = 0;
};

struct Warp {
  Barrier barrier;
  std::array<std::array<Offer, kWarp>, 2> offers;  // in turns, as some may still read the last
};

struct Block {
  std::vector<char> memory;
  std::vector<Warp> warps;
  Barrier barrier;
};

struct Thread {
  bool can_run() const { return !is_done && (awaited == nullptr || awaited->round != round); }

  ucontext_t context;
  bool is_done = false;
  const Barrier* awaited = nullptr;
  int round = 0;
  int cluster_round = 0;
  Pipeline copies;
  Pipeline products;
};

class Cluster;
Cluster* running = nullptr;

class Cluster {
 public:
  Cluster(const Grid& grid, unsigned first_block, const std::function<void()>& kernel)
      : grid(grid),
        blocks(grid.cluster, {std::vector<char>(grid.shared_bytes + kGuardBytes, kPoison),
                              std::vector<Warp>((grid.threads + kWarp - 1) / kWarp)}),
        threads(size_t{grid.cluster} * grid.threads),
        first_block_(first_block),
        kernel_(kernel) {
    static const auto stacks = std::make_unique_for_overwrite<char[]>(kMaxThreads * kStackBytes);
    if (threads.size() > kMaxThreads) die("a cluster has too many threads");
    for (size_t i = 0; i < threads.size(); ++i) {
      ucontext_t& context = threads[i].context;
      getcontext(&context);
      context.uc_stack = {.ss_sp = &stacks[i * kStackBytes], .ss_size = kStackBytes};
      context.uc_link = &scheduler_;
      makecontext(&context, start, 0);
    }
  }

  void run() {
    running = this;
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (size_t first = 0; first < threads.size(); first += kWarp) {
        while (advance_warp(first)) has_moved = true;
      }
    }
    if (!std::ranges::all_of(threads, &Thread::is_done)) die("its threads wait for each other");
    for (const Block& block : blocks) {
      if (std::count(block.memory.end() - kGuardBytes, block.memory.end(), kPoison) != kGuardBytes)
        die("it wrote beyond its shared memory");
    }
  }

  void wait(const Barrier& awaited, int round) {
    thread().awaited = &awaited;
    thread().round = round;
    if (!thread().can_run()) swapcontext(&thread().context, &scheduler_);
  }

  Thread& thread() { return threads[current_]; }
  Block& block() { return blocks[current_ / grid.threads]; }

  const Grid& grid;
  std::vector<Block> blocks;
  std::vector<Thread> threads;
  Barrier barrier;

 private:
  static void start() {
    running->kernel_();
    running->thread().is_done = true;
  }

  bool advance_warp(size_t first) {
    bool has_moved = false;
    for (current_ = first; current_ < std::min(first + kWarp, threads.size()); ++current_) {
      if (!thread().can_run()) continue;
      has_moved = true;
      blockIdx.x = first_block_ + current_ / grid.threads;
      threadIdx.x = current_ % grid.threads;
      shared_memory = block().memory.data();
      swapcontext(&scheduler_, &thread().context);
    }
    return has_moved;
  }

  unsigned first_block_;
  const std::function<void()>& kernel_;
  ucontext_t scheduler_{};
  size_t current_ = 0;
};

}  // namespace

void die(const char* reason) {
  std::fprintf(stderr, "an emulated kernel failed: %s\n", reason);
  std::abort();
}

void Pipeline::wait(uint64_t still_open) {
  for (; batches_.size() > still_open; batches_.pop_front()) {
    for (const auto& work : batches_.front()) work();
  }
}

Pipeline& copies() { return running->thread().copies; }
Pipeline& products() { return running->thread().products; }

std::span<const Offer, kWarp> exchange(const Offer& mine) {
  Warp& warp = running->block().warps[threadIdx.x / kWarp];
  std::array<Offer, kWarp>& offers = warp.offers[warp.barrier.round % 2];
  offers[threadIdx.x % kWarp] = mine;
  running->wait(warp.barrier, warp.barrier.arrive(kWarp));
  return offers;
}

void arrive_in_cluster() {
  running->thread().cluster_round = running->barrier.arrive(running->threads.size());
}

void wait_for_cluster() { running->wait(running->barrier, running->thread().cluster_round); }

char* shared_memory_of(uint64_t member) {
  if (member >= running->blocks.size()) die("it names a block outside its cluster");
  return running->blocks[member].memory.data();
}

char* shared_bytes(uint64_t address, int count) {
  const uint64_t offset = address - kFirstSharedAddress;
  if (address < kFirstSharedAddress || offset + count > running->grid.shared_bytes)
    die("an address is outside its shared memory");
  if (address % count != 0) die("an address in shared memory is not aligned");
  return shared_memory + offset;
}

void run_grid(const Grid& grid, const std::function<void()>& kernel) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  blockDim.x = grid.threads;
  for (unsigned first = 0; first < grid.blocks; first += grid.cluster)
    Cluster(grid, first, kernel).run();
}

extern "C" void synchronize_block() {
  Barrier& barrier = running->block().barrier;
  running->wait(barrier, barrier.arrive(blockDim.x));
}

extern "C" unsigned long shuffle_xor(unsigned long word, int distance) {
  const Offer* offers = exchange({word}).data();
  return offers[threadIdx.x % kWarp ^ distance][0];
}

}  // namespace kiln::emulator
