#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stdexcept>

// What `memory_limit` counts. Tensors are made in too many places to hand each a budget, so a
// thread names the one that it is working for.
namespace kiln {

// The bytes that one model may hold at once. Any number of threads may use it.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  void take(int64_t bytes);  // throws if they would pass the limit
  void give_back(int64_t bytes) { used_ -= bytes; }

 private:
  int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

// What a refusal throws while compiling. It is no Error, since import takes one of those for a
// fault of the model, and may compile it into a branch. In a run, a refusal is an Error.
struct OverBudget : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// While one exists, this thread's charges go to `budget`. Without any, nothing is counted.
class BudgetScope {
 public:
  explicit BudgetScope(std::shared_ptr<MemoryBudget> budget);
  ~BudgetScope();
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;

 private:
  friend class MemoryBudget;
  friend class MemoryCharge;
  friend class RunTab;

  std::shared_ptr<MemoryBudget> budget_;
  BudgetScope* outer_;
  std::shared_ptr<std::atomic<int64_t>> tab_;  // the bytes on the open RunTab, if there is one
};

// The tensors that are made while one exists count only until it ends: those that are left then are
// results, and belong to the caller.
class RunTab {
 public:
  RunTab();
  ~RunTab();
  RunTab(const RunTab&) = delete;
  RunTab& operator=(const RunTab&) = delete;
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

 private:
  int64_t bytes_ = 0;
  std::shared_ptr<MemoryBudget> budget_;
  std::shared_ptr<std::atomic<int64_t>> tab_;
};

}  // namespace kiln
