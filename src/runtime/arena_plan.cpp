#include <functional>
#include <map>
#include <queue>
#include <set>

#include "base/error.h"
#include "runtime/arena.h"

namespace kiln {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kMaxBytes = int64_t{1} << 60;  // so that no sum of two sizes overflows

int64_t aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

void expect_addressable(int64_t bytes) {
  if (bytes >= 0 && bytes <= kMaxBytes) return;
  fail("not enough memory: the run needs {} bytes or more; use smaller inputs", bytes);
}

// Hands out ranges of an arena that grows as needed.
class FreeList {
 public:
  int64_t end() const { return end_; }

  int64_t take(int64_t bytes) {
    const auto gap = choose(bytes);
    if (gap == gaps_.end()) return grow(bytes);
    const int64_t offset = gap->first;
    const Gap whole = remove(gap);
    if (whole.bytes > bytes) add(offset + bytes, {whole.bytes - bytes, whole.freed});
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
      bytes += remove(after).bytes;
    }
    const int64_t start = absorb_gap_before(offset);
    add(start, {offset + bytes - start, ++clock_});
  }

 private:
  struct Gap {
    int64_t bytes;
    int64_t freed;
  };
  using Gaps = std::map<int64_t, Gap>;  // by offset

  // Of the few gaps that fit about as well as the best, the one freed last is likeliest to be in
  // the cache.
  Gaps::iterator choose(int64_t bytes) {
    constexpr int kCandidates = 8;
    const auto best = by_size_.lower_bound({bytes, 0});
    auto choice = gaps_.end();
    auto fit = best;
    for (int i = 0; i < kCandidates && fit != by_size_.end(); ++i, ++fit) {
      if (fit->first > best->first + best->first / 2) break;
      const auto gap = gaps_.find(fit->second);
      if (choice == gaps_.end() || gap->second.freed > choice->second.freed) choice = gap;
    }
    return choice;
  }

  int64_t grow(int64_t bytes) {
    const int64_t offset = absorb_gap_before(end_);
    end_ = offset + bytes;
    expect_addressable(end_);
    return offset;
  }

  // Removes the gap that ends at `offset` and gives its start, or else gives `offset`.
  int64_t absorb_gap_before(int64_t offset) {
    auto gap = gaps_.lower_bound(offset);
    if (gap == gaps_.begin()) return offset;
    --gap;
    return gap->first + gap->second.bytes == offset ? offset - remove(gap).bytes : offset;
  }

  void add(int64_t offset, Gap gap) {
    gaps_.emplace(offset, gap);
    by_size_.emplace(gap.bytes, offset);
  }

  Gap remove(Gaps::iterator place) {
    const Gap gap = place->second;
    by_size_.erase({gap.bytes, place->first});
    gaps_.erase(place);
    return gap;
  }

  Gaps gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;  // bytes and offset
  int64_t end_ = 0;
  int64_t clock_ = 0;
};

}  // namespace

struct ArenaPlanner::State {
  using Use = std::tuple<int, int64_t, int64_t, int64_t>;  // the last step, a number, offset, bytes
  std::priority_queue<Use, std::vector<Use>, std::greater<>> in_use;
  FreeList free_list;
  int64_t count = 0;
};

ArenaPlanner::ArenaPlanner() : state_(std::make_unique<State>()) {}
ArenaPlanner& ArenaPlanner::operator=(ArenaPlanner&& other) noexcept = default;
ArenaPlanner::~ArenaPlanner() = default;

int64_t ArenaPlanner::place(const Lifetime& buffer) {
  auto& [in_use, free_list, count] = *state_;
  expect_addressable(buffer.bytes);
  for (; !in_use.empty(); in_use.pop()) {
    const auto [last, number, offset, bytes] = in_use.top();
    if (last >= buffer.first) break;
    free_list.give_back(offset, bytes);
  }
  if (buffer.bytes == 0) return 0;
  const int64_t offset = free_list.take(aligned(buffer.bytes));
  in_use.emplace(buffer.last, count++, offset, aligned(buffer.bytes));
  return offset;
}

int64_t ArenaPlanner::bytes() const { return state_->free_list.end(); }

}  // namespace kiln
