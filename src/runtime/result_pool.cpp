#include "runtime/result_pool.h"

#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "base/error.h"
#include "base/memory_budget.h"

namespace kiln {
namespace {

constexpr int64_t kMinPooledBytes = 64 << 10;  // Below this, malloc keeps its pages anyway.
constexpr int64_t kCacheLine = 64;

struct Block {
  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
  int64_t capacity = 0;
  MemoryCharge charge;
};

// With room to grow, as a decoder's results do. Pages that are never touched cost nothing.
Block new_block(int64_t bytes) {
  Block block;
  block.capacity = (bytes + bytes / 8) / kCacheLine * kCacheLine;
  block.memory.reset(std::aligned_alloc(kCacheLine, block.capacity));
  return block;
}

}  // namespace

// Nothing waits for the lock, which a fork could copy in the locked state: whoever finds it taken
// does without the pool.
struct ResultPool::State {
  std::mutex mutex;
  std::deque<Block> idle;  // oldest first
  int64_t idle_bytes = 0;
  std::atomic<int64_t> bytes_in_this_run = 0;
  std::atomic<int64_t> bytes_in_last_run = 0;

  Block take(int64_t bytes) {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock) return {};
    for (auto place = idle.rbegin(); place != idle.rend(); ++place) {
      if (place->capacity < bytes || place->capacity > bytes + bytes / 2) continue;
      Block block = std::move(*place);
      idle.erase(std::next(place).base());
      idle_bytes -= block.capacity;
      block.charge = {};
      return block;
    }
    return {};
  }

  void give_back(Block block) {
    const std::unique_lock lock(mutex, std::try_to_lock);
    std::optional<MemoryCharge> charge = lock ? block.charge.renewed() : std::nullopt;
    if (!charge) return;
    block.charge = std::move(*charge);
    idle_bytes += block.capacity;
    idle.push_back(std::move(block));
    trim(usual_bytes());
  }

  int64_t usual_bytes() const {
    return 2 * std::max<int64_t>(bytes_in_this_run, bytes_in_last_run);
  }

  void trim(int64_t bytes) {
    for (; idle_bytes > bytes; idle.pop_front()) idle_bytes -= idle.front().capacity;
  }
};

ResultPool::ResultPool() : state_(std::make_shared<State>()) {}

Tensor ResultPool::allocate(DType dtype, Sizes sizes) {
  const int64_t bytes = element_count(sizes) * size_of(dtype);
  if (bytes < kMinPooledBytes) return {dtype, std::move(sizes)};
  Block block = state_->take(bytes);
  MemoryCharge charge(bytes, MemoryCharge::Kind::MayBeResult);
  if (!block.memory) block = new_block(bytes);
  if (!block.memory) {
    fail("not enough memory for {} ({} bytes)", to_string(Type{dtype, to_shape(sizes)}), bytes);
  }
  block.charge = std::move(charge);
  state_->bytes_in_this_run += block.capacity;

  void* data = block.memory.get();
  auto give_back = [pool = std::weak_ptr(state_),
                    block = std::move(block)](void* /*data*/) mutable {
    if (const std::shared_ptr<State> state = pool.lock()) state->give_back(std::move(block));
  };
  return {dtype, std::move(sizes), data, std::shared_ptr<void>(data, std::move(give_back))};
}

void ResultPool::end_run() {
  state_->bytes_in_last_run = state_->bytes_in_this_run.exchange(0);
  const std::unique_lock lock(state_->mutex, std::try_to_lock);
  if (lock) state_->trim(state_->usual_bytes());
}

bool ResultPool::clear() {
  const std::unique_lock lock(state_->mutex, std::try_to_lock);
  if (!lock || state_->idle.empty()) return false;
  state_->trim(0);
  return true;
}

}  // namespace kiln
