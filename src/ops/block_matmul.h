#pragma once

#include <optional>

#include "ir/op.h"

namespace kiln {

// An f32 [batch..., m, k] times a [k, columns] matrix of weights, in integers. Each block of a row
// is rounded to multiples of 1/127 of its largest magnitude, and a weight is (q - zero point) *
// scale.
//
// The other operands hold the columns in groups of 16, whose words lie side by side:
//   weights      u8    [groups, words, 16, 4], which fill whole blocks; low bits come first
//   scales       float [groups, blocks, 16, 1]
//   zero points  u8    likewise, if it has them; otherwise each is 2^(bits - 1)
//   norm weights f32   [k], if it has an epsilon
struct BlockMatMul {
  enum Operand : uint8_t { kRows, kWeights, kScales, kZeroPoints };
  static constexpr int kGroup = 16;
  static constexpr int kWordBytes = 4;
  static constexpr float kLevels = 127;
  static constexpr float kSmallest = 1e-36F;  // a block with no larger magnitude counts as zeros

  int bits;       // 4 or 8
  int64_t block;  // a multiple of 16
  int64_t columns;
  bool has_zero_points = false;
  // With one, each row first becomes x / sqrt(mean(x^2) + epsilon) * the norm weights: an RMS norm.
  std::optional<float> epsilon;
  bool rounds_rows = true;  // or else a pass has spelled that out before it

  size_t norm_weights() const { return kZeroPoints + (has_zero_points ? 1 : 0); }
  int64_t words_in_block() const { return block * bits / 8 / kWordBytes; }

  static constexpr std::string_view kName = "block_matmul";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
