#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace kiln {

// The search behind NonMaxSuppression, for one class of one image at a time.
class Suppressor {
 public:
  Suppressor(int64_t most, float overlap_limit, std::optional<float> score_bar)
      : most_(most), overlap_limit_(overlap_limit), score_bar_(score_bar) {}

  // Which of `count` boxes stay, best first. The list lasts until the next call.
  const std::vector<int64_t>& select(const float* boxes, const float* scores, int64_t count);

 private:
  static constexpr int kLanes = 16;

  struct Box {
    float left, top, right, bottom, area;
  };
  // Several boxes, laid out for vector instructions. A spare lane is empty, and overlaps nothing.
  struct Block {
    float left[kLanes], top[kLanes], right[kLanes], bottom[kLanes], area[kLanes];
  };

  void find_candidates(const float* scores, int64_t count);
  bool is_suppressed(const Box& box) const;
  void keep(const Box& box, int64_t position);

  int64_t most_;
  float overlap_limit_;
  std::optional<float> score_bar_;

  std::vector<uint64_t> candidates_;
  std::vector<int64_t> kept_;
  std::vector<Block> kept_boxes_;
};

}  // namespace kiln
