#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

namespace kiln {

// Memory that so many runs in a row have not needed is given back.
inline constexpr int kRunsBeforeShrinking = 64;

// Objects that serve one run at a time, between runs. No lock guards them, since a fork could copy
// it in the locked state.
template <class T>
class IdlePool {
 public:
  IdlePool() = default;
  IdlePool(const IdlePool&) = delete;
  IdlePool& operator=(const IdlePool&) = delete;
  ~IdlePool() { clear(); }

  // The one that was kept last, or null.
  std::unique_ptr<T> take() {
    for (std::atomic<T*>& place : places_) {
      if (T* item = place.exchange(nullptr)) return std::unique_ptr<T>(item);
    }
    return nullptr;
  }

  // Each exchange hands on the object that it displaces; the one displaced last is dropped.
  void keep(std::unique_ptr<T> item) {
    size_t depth = 0;
    while (depth < places_.size() && item) item.reset(places_[depth++].exchange(item.release()));
    // That fills the gaps which runs have left, so no run has needed what lies behind them.
    if (depth > deepest_) deepest_ = depth;
    if (++runs_ % kRunsBeforeShrinking == 0) drop_from(deepest_.exchange(1));
  }

  bool clear() { return drop_from(0); }  // and tells whether there was any

 private:
  bool drop_from(size_t depth) {
    bool found = false;
    for (; depth < places_.size(); ++depth) {
      found |= std::unique_ptr<T>(places_[depth].exchange(nullptr)) != nullptr;
    }
    return found;
  }

  std::array<std::atomic<T*>, 16> places_{};
  std::atomic<size_t> deepest_ = 1;
  std::atomic<uint64_t> runs_ = 0;
};

// Tells when a buffer has been far larger than its runs needed, for a while.
class Slack {
 public:
  bool calls_for_shrinking(int64_t needed, int64_t capacity) {
    constexpr int64_t kNegligibleBytes = 1 << 20;
    const bool is_small = capacity - needed > std::max(needed / 2, kNegligibleBytes);
    small_runs_ = is_small ? small_runs_ % kRunsBeforeShrinking + 1 : 0;
    return small_runs_ == kRunsBeforeShrinking;
  }

 private:
  int small_runs_ = 0;
};

}  // namespace kiln
