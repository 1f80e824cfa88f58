#include "passes/rewrite_log.h"

#include <utility>

#include "base/format.h"
#include "ops/label.h"

namespace kiln {
namespace {

thread_local RewriteLog* current = nullptr;

}  // namespace

RewriteLog::RewriteLog(size_t limit) : limit_(limit), outer_(std::exchange(current, this)) {}

RewriteLog::~RewriteLog() { current = outer_; }

bool RewriteLog::permits_more() {
  return current == nullptr || current->entries_.size() < current->limit_;
}

void RewriteLog::add(const Node& replaced, Value replacement) {
  if (current == nullptr) return;
  const Node* maker = replacement.node();
  current->entries_.push_back(
      {format("{} to {}", label(replaced), maker != nullptr ? label(*maker) : "an input"),
       replaced.origin()});
}

}  // namespace kiln
