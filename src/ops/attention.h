#pragma once

#include "ir/op.h"

namespace kiln {

// softmax(scale * queries x keys + bias) x values, for a target that need not store the scores.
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

}  // namespace kiln
