#pragma once

#include "ir/graph.h"

namespace kiln::gpu {

// softmax(scale * queries x keys + bias) x values, which a GPU computes without storing the scores.
// Inputs, all f32 and of one rank: queries [batch..., m, d], keys [batch..., d, n], values
// [batch..., n, e], and optionally a bias that broadcasts to [batch..., m, n].
struct Attention {
  float scale;
  bool zeroes_nan;  // a row whose weights are NaN, as when all its keys are masked, gives zeros

  static constexpr std::string_view kName = "attention";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Replaces what spells an Attention by one, in regions too, if d and e are fixed and at most
// `widest`.
void recognise_attention(Graph& graph, int64_t widest);

}  // namespace kiln::gpu
