#pragma once

#include "ir/op.h"

namespace kiln {

// softmax(scores) x values, where the scores start as scale * queries x keys^T. Its inputs:
//
//   queries  f32 [batch, heads, m, depth]
//   keys     f32 [batch, key heads, n, depth], of which neighbouring heads share one
//   values   f32 [batch, key heads, n, width]
//   edits    one for each of `edits`, which broadcasts to the scores, [batch, heads, m, n].
//            An f32 is added. Where a Bool is false, its Edit says what becomes of the score.
//   starts   i64, broadcast to [batch, 1, m, 1]: the first key that a query sees
//   ends     likewise: the first that it no longer sees
//   sinks    f32, broadcast to [1, heads, 1, 1]: the score of one more key, whose value is 0
//
// The last three spell causality, windows and lengths, and may be left out. A kernel need not read
// a key that has a weight of exactly 0, so a NaN in such a key or its value may not show.
struct Attention {
  enum Operand : uint8_t { kQueries, kKeys, kValues, kFirstEdit };
  // Which queries give zeros, where their softmax is NaN.
  enum class Zeroes : uint8_t { None, FullyMasked /* whose scores are all -inf */, All };

  struct Edit {
    float fill;
    bool adds;  // the fill, and does not put it in the place of the score
  };

  float scale = 1;
  float softcap = 0;  // if positive, tanh squashes the scores to within this before the edits
  std::vector<Edit> edits;
  bool has_starts = false;
  bool has_ends = false;
  bool has_sinks = false;
  Zeroes zeroes = Zeroes::None;

  // The places of those inputs.
  size_t starts() const { return kFirstEdit + edits.size(); }
  size_t ends() const { return starts() + (has_starts ? 1 : 0); }
  size_t sinks() const { return ends() + (has_ends ? 1 : 0); }

  static constexpr std::string_view kName = "attention";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
