#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

// What `memory_limit` counts. Tensors are made in too many places to hand each a budget, so a
// thread names the one that it is working for.
namespace kiln {

// The bytes that one model may hold at once. Any number of threads may use it.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  // If they would pass the limit, it throws a ResourceError, or in a run an Error.
  void take(int64_t bytes);
  bool try_take(int64_t bytes);
  void give_back(int64_t bytes) { used_ -= bytes; }

 private:
  int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

class Reclaimer;

// While one exists, this thread's charges go to `budget`. Without any, nothing is counted.
class BudgetScope {
 public:
  explicit BudgetScope(std::shared_ptr<MemoryBudget> budget);
  ~BudgetScope();
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;

  static BudgetScope* current();  // or null
  // Runs `work` on this thread as if it were the one whose current() is `other`.
  static void join(BudgetScope* other, const std::function<void()>& work);

 private:
  friend class MemoryBudget;
  friend class MemoryCharge;
  friend class Reclaimer;
  friend class RunAccounting;

  std::shared_ptr<MemoryBudget> budget_;
  const Reclaimer* reclaimer_ = nullptr;  // the innermost
  BudgetScope* outer_;
  std::shared_ptr<std::atomic<int64_t>>
      run_bytes_;  // the bytes in the open RunAccounting, if there is one
};

// While one exists, a charge is refused only once `reclaim` finds nothing more to free. The
// innermost is asked first.
class Reclaimer {
 public:
  explicit Reclaimer(std::function<bool()> reclaim);
  ~Reclaimer();
  Reclaimer(const Reclaimer&) = delete;
  Reclaimer& operator=(const Reclaimer&) = delete;

  bool reclaim() const { return reclaim_() || (outer_ != nullptr && outer_->reclaim()); }

 private:
  std::function<bool()> reclaim_;
  const Reclaimer* outer_ = nullptr;
};

// The tensors that are made while one exists count only until it ends: those that are left then are
// results, and belong to the caller.
class RunAccounting {
 public:
  RunAccounting();
  ~RunAccounting();
  RunAccounting(const RunAccounting&) = delete;
  RunAccounting& operator=(const RunAccounting&) = delete;
};

// Counts bytes for as long as it lives. Make it before allocating them.
class MemoryCharge {
 public:
  enum class Kind : uint8_t { Lasting, MayBeResult };

  MemoryCharge() = default;
  explicit MemoryCharge(int64_t bytes, Kind kind = Kind::Lasting);
  MemoryCharge(MemoryCharge&& other) noexcept = default;
  MemoryCharge& operator=(MemoryCharge&& other) noexcept;
  ~MemoryCharge();

  int64_t bytes() const { return bytes_; }
  void reduce(int64_t bytes);  // a lasting one
  // Another, lasting charge of as many bytes to the same budget, if that has room.
  std::optional<MemoryCharge> renewed() const;

 private:
  int64_t bytes_ = 0;
  std::shared_ptr<MemoryBudget> budget_;
  std::shared_ptr<std::atomic<int64_t>> run_bytes_;
};

}  // namespace kiln
