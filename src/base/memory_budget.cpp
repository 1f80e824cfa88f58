#include "base/memory_budget.h"

#include <utility>

#include "base/error.h"

namespace kiln {
namespace {

thread_local BudgetScope* scope = nullptr;

}  // namespace

bool MemoryBudget::try_take(int64_t bytes) {
  int64_t used = used_;
  while (bytes <= limit_ - used) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

void MemoryBudget::take(int64_t bytes) {
  const Reclaimer* reclaimer = scope != nullptr && bytes <= limit_ ? scope->reclaimer_ : nullptr;
  // After the last in vain too, since another thread may have freed what there was.
  for (bool has_more = reclaimer != nullptr; has_more; has_more = reclaimer->reclaim()) {
    if (try_take(bytes)) return;
  }
  if (try_take(bytes)) return;
  const std::string message = format(
      "not enough memory for {} bytes: the model already holds {}, and memory_limit is {}; raise "
      "it, or use smaller sizes",
      bytes, used_.load(), limit_);
  if (scope != nullptr && scope->run_bytes_) throw Error(message);
  throw ResourceError(message);
}

BudgetScope::BudgetScope(std::shared_ptr<MemoryBudget> budget)
    : budget_(std::move(budget)), outer_(std::exchange(scope, this)) {}

BudgetScope::~BudgetScope() { scope = outer_; }

BudgetScope* BudgetScope::current() { return scope; }

void BudgetScope::join(BudgetScope* other, const std::function<void()>& work) {
  const BudgetScope restores_own(nullptr);
  scope = other;
  work();
}

Reclaimer::Reclaimer(std::function<bool()> reclaim) : reclaim_(std::move(reclaim)) {
  if (scope != nullptr) outer_ = std::exchange(scope->reclaimer_, this);
}

Reclaimer::~Reclaimer() {
  if (scope != nullptr) scope->reclaimer_ = outer_;
}

RunAccounting::RunAccounting() {
  if (scope != nullptr) scope->run_bytes_ = std::make_shared<std::atomic<int64_t>>(0);
}

RunAccounting::~RunAccounting() {
  if (scope == nullptr) return;
  scope->budget_->give_back(scope->run_bytes_->exchange(0));
  scope->run_bytes_.reset();
}

MemoryCharge::MemoryCharge(int64_t bytes, Kind kind) : bytes_(bytes) {
  if (scope == nullptr) return;
  scope->budget_->take(bytes);
  budget_ = scope->budget_;
  if (kind == Kind::MayBeResult) run_bytes_ = scope->run_bytes_;
  if (run_bytes_) *run_bytes_ += bytes;
}

MemoryCharge& MemoryCharge::operator=(MemoryCharge&& other) noexcept {
  MemoryCharge taken(std::move(other));
  std::swap(bytes_, taken.bytes_);
  budget_.swap(taken.budget_);
  run_bytes_.swap(taken.run_bytes_);
  return *this;
}

void MemoryCharge::reduce(int64_t bytes) {
  bytes_ -= bytes;
  if (budget_) budget_->give_back(bytes);
}

std::optional<MemoryCharge> MemoryCharge::renewed() const {
  if (budget_ && !budget_->try_take(bytes_)) return std::nullopt;
  MemoryCharge charge;
  charge.bytes_ = bytes_;
  charge.budget_ = budget_;
  return charge;
}

MemoryCharge::~MemoryCharge() {
  // Only a run that has ended lacks these bytes, and it gave them back then.
  if (!budget_ || (run_bytes_ && run_bytes_->fetch_sub(bytes_) < bytes_)) return;
  budget_->give_back(bytes_);
}

}  // namespace kiln
