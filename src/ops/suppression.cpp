#include "ops/suppression.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace kiln {
namespace {

// A candidate is one number, which is less for a higher score, and then for an earlier position.
uint64_t candidate(float score, int64_t position) {
  constexpr uint32_t kSign = 1U << 31;
  const auto bits = std::bit_cast<uint32_t>(score);
  const uint32_t rank = std::isnan(score) ? 0 : bits >= kSign ? bits : kSign - bits;
  return uint64_t{rank} << 32 | position;
}

int64_t position_of(uint64_t candidate) { return static_cast<uint32_t>(candidate); }

}  // namespace

const std::vector<int64_t>& Suppressor::select(const float* boxes, const float* scores,
                                               int64_t count) {
  if (count > UINT32_MAX) fail("{} boxes are too many; the limit is {}", count, UINT32_MAX);
  kept_.clear();
  kept_boxes_.clear();
  find_candidates(scores, count);

  // The search often ends early, so the candidates are sorted a stretch at a time.
  auto sorted_end = candidates_.begin();
  for (auto next = sorted_end; next != candidates_.end() && std::ssize(kept_) < most_; ++next) {
    if (next == sorted_end) {
      const int64_t stretch = 2 * std::max(std::min(most_, count), next - candidates_.begin());
      sorted_end += std::min(stretch, candidates_.end() - next);
      std::nth_element(next, sorted_end, candidates_.end());
      std::sort(next, sorted_end);
    }
    const float* corners = boxes + 4 * position_of(*next);
    const auto [left, right] = std::minmax(corners[0], corners[2]);
    const auto [top, bottom] = std::minmax(corners[1], corners[3]);
    const Box box{left, top, right, bottom, (right - left) * (bottom - top)};
    if (!is_suppressed(box)) keep(box, position_of(*next));
  }
  return kept_;
}

void Suppressor::find_candidates(const float* scores, int64_t count) {
  candidates_.clear();
  const float bar = score_bar_.value_or(0);
  const auto add_from = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (!score_bar_ || scores[i] > bar) candidates_.push_back(candidate(scores[i], i));
    }
  };
  // Few scores of a detector pass, so a test without branches rules out most of them in bulk.
  constexpr int kBulk = 64;
  int64_t start = 0;
  for (; score_bar_ && start + kBulk <= count; start += kBulk) {
    int passing = 0;
    for (int i = 0; i < kBulk; ++i) passing += scores[start + i] > bar ? 1 : 0;
    if (passing > 0) add_from(start, start + kBulk);
  }
  add_from(start, count);
}

bool Suppressor::is_suppressed(const Box& box) const {
  return std::ranges::any_of(kept_boxes_, [box, limit = overlap_limit_](const Block& kept) {
    int overlapping = 0;
    for (int i = 0; i < kLanes; ++i) {
      const float width = std::min(box.right, kept.right[i]) - std::max(box.left, kept.left[i]);
      const float height = std::min(box.bottom, kept.bottom[i]) - std::max(box.top, kept.top[i]);
      const float shared = std::max(width, 0.0F) * std::max(height, 0.0F);
      overlapping += shared / (box.area + kept.area[i] - shared) > limit ? 1 : 0;
    }
    return overlapping > 0;
  });
}

void Suppressor::keep(const Box& box, int64_t position) {
  const size_t lane = kept_.size() % kLanes;
  Block& block = lane == 0 ? kept_boxes_.emplace_back() : kept_boxes_.back();
  block.left[lane] = box.left;
  block.top[lane] = box.top;
  block.right[lane] = box.right;
  block.bottom[lane] = box.bottom;
  block.area[lane] = box.area;
  kept_.push_back(position);
}

}  // namespace kiln
