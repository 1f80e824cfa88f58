#pragma once

#include "targets/cpu/kernels/expression.h"
#include "targets/cpu/kernels/panels.h"

namespace kiln::cpu {

struct CodedWeights;

// A batch of matrix products, as a matmul or a convolution describes itself. A row of the left
// operand is `taps` contiguous pieces, wherever `locate` finds them.
struct Gemm {
  Dim rows;
  bool often_has_one_row;  // its rows are a batch or a sequence, not the pixels of an image
  int64_t taps;
  Dim tap_depth;
  Dim fresh_depth;      // how much of a row's depth its neighbours do not share
  bool rows_are_dense;  // each has one tap, and starts where the one before ends
  // Calls `found` with the address of each tap of one row.
  using Found = std::function<void(Val tap, Val address)>;
  std::function<void(Val batch, Val row, const Found& found)> locate;

  RightOperand right;
  const CodedWeights* coded = nullptr;  // if it has the weights, `right` has only their shape

  // Where the result lies in the fusion's space. With no batch axes, the matrices of a batch lie
  // side by side along the column axis, as the groups of a convolution do.
  Value result;
  Axes batch_axes;
  Axes row_axes;
  int column_axis;

  Val first_column(Kernel& k, Val batch) const;
};

// Where the taps of some rows are, listed once so that every panel can use the list.
class RowTable {
 public:
  RowTable(Kernel& kernel, const Gemm& gemm, const Dim& capacity);

  // Lists `count` rows from `first`. Past the `existing` ones, it repeats the last.
  void fill(Val batch, Val first, Val existing, Val count) const;
  // Of one tap of `count` listed rows.
  std::vector<Val> addresses(Val first, int count, Val tap) const;

 private:
  Val entry(Val row, Val tap) const;

  Kernel& k_;
  const Gemm& gemm_;
  Val start_;
};

void emit_gemm(Kernel& k, const Gemm& gemm, const Fusion& fusion);

}  // namespace kiln::cpu
