#include "ir/node_budget.h"

#include <utility>

#include "base/error.h"

namespace kiln {
namespace {

thread_local NodeBudget* current = nullptr;

}  // namespace

NodeBudget::NodeBudget(int64_t nodes) : limit_(nodes), outer_(std::exchange(current, this)) {}

NodeBudget::~NodeBudget() { current = outer_; }

void NodeBudget::renew() {
  if (current != nullptr) current->spent_ = 0;
}

void NodeBudget::spend_one() {
  if (current == nullptr || ++current->spent_ <= current->limit_) return;
  fail("with its functions and loops spelled out, the model takes over {} operations",
       current->limit_);
}

}  // namespace kiln
