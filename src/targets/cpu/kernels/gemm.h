#pragma once

#include "targets/common/contraction.h"
#include "targets/common/fusion.h"

namespace kiln::cpu {

// A matmul or a convolution as the CPU computes it. A row of the left operand is `taps` contiguous
// pieces, so a convolution unfolds nothing.
struct Gemm : Contraction {
  const Fusion& fusion;
  std::optional<Conv> conv;  // with the padding that `left` does not hold already
  View left;

  Sizes tap_grid;  // along each spatial axis
  int64_t taps;
  Dim tap_depth;
  Dim fresh_depth;         // how much of a row's depth its neighbours do not share
  bool often_has_one_row;  // its rows are a batch or a sequence, not the pixels of an image
  bool rows_are_dense;     // each has one tap, and starts where the one before ends

  Value result() const { return fusion.anchor->output(); }
  const View& weights() const { return fusion.anchor_input(1); }
};

// The depth of `left`, which for a convolution is its channels, is contiguous.
Gemm as_gemm(const Fusion& fusion, const std::optional<Conv>& conv, const View& left);

bool is_padded(const Window& window, int axis);
bool is_pointwise(const Window& window);

}  // namespace kiln::cpu
