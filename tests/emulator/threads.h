#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <utility>
#include <vector>

// A kernel's threads, as coroutines. Each warp runs as far as it can before the next, and each
// block before the next of its cluster, so a missing barrier shows.
namespace kiln::emulator {

inline constexpr int kWarp = 32;

[[noreturn]] void die(const char* reason);

// Work that a thread has started, and that is done only once it waits for that: as late as may be.
class Pipeline {
 public:
  void start(std::function<void()> work) { open_.push_back(std::move(work)); }
  void commit() { batches_.push_back(std::exchange(open_, {})); }
  void wait(uint64_t still_open);

 private:
  std::vector<std::function<void()>> open_;
  std::deque<std::vector<std::function<void()>>> batches_;
};

Pipeline& copies();  // these two are the running thread's
Pipeline& products();

// Waits for the running thread's warp, and gives what each of its threads offered.
using Offer = std::array<uint64_t, 6>;
std::span<const Offer, kWarp> exchange(const Offer& mine);

void arrive_in_cluster();
void wait_for_cluster();
char* shared_memory_of(uint64_t member);
char* shared_bytes(uint64_t address, int count);  // checks bounds and alignment

struct Grid {
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  unsigned cluster;
};

void run_grid(const Grid& grid, const std::function<void()>& kernel);

}  // namespace kiln::emulator
