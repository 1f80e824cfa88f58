#pragma once

#include "ops/reduce.h"

namespace kiln {

// Decision trees over integer keys. Each row walks each tree to a leaf, whose votes are combined
// with the row's totals. The trees vote in order, so a sum has the same bits on every target.
//
// Inputs: the keys [rows, features], the nodes [n, 4] and the votes [m, 2], all i32 for a result of
// f32, or all i64 for one of f64. The result is [rows, targets]. Whoever makes the two tables
// vouches that each index in them is in range, and that each walk ends.
struct Forest {
  // A branch leads to `child` if key - low <= span, without sign and with wrapping, and otherwise
  // to `child` + 1. A leaf has a span of -1 and is its own child, so a walk may overstay there. Its
  // `low` is the index of its first vote.
  enum NodeField : uint8_t { kLow, kSpan, kFeature, kChild, kNodeFields };
  // A vote has twice its target, plus 1 if the next vote is the same leaf's, and a float's bits.
  enum VoteField : uint8_t { kTarget, kWeight, kVoteFields };

  Reduction reduction;
  int64_t trees;  // whose roots are the first nodes
  int64_t targets;
  bool has_one_vote_a_leaf;

  static constexpr std::string_view kName = "forest";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
