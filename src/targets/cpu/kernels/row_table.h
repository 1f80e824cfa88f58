#pragma once

#include "targets/cpu/kernels/gemm.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// Where the taps of some rows are, listed once so that every panel can use the list.
class RowTable {
 public:
  RowTable(Kernel& kernel, const Gemm& gemm, const Dim& capacity);

  // Lists `count` rows from `first`. Past the `existing` ones, it repeats the last.
  void fill(Val batch, Val first, Val existing, Val count) const;
  // Of one tap of `count` listed rows.
  std::vector<Val> addresses(Val first, int count, Val tap) const;

 private:
  // A tap of a window, as far as the axes so far settle it.
  struct Tap {
    Val number;
    Val address;
    Val is_inside;
  };

  Val entry(Val row, Val tap) const;
  void list_row(Val row, Val batch, Val source_row) const;
  void list_window(Val row, const std::vector<Val>& pixel, int axis, const Tap& tap) const;

  Kernel& k_;
  const Gemm& gemm_;
  Val zeros_;  // what padding reads
  Val start_;
};

// The first column of a batch's matrix, along the result's column axis.
Val first_column_of(Kernel& k, const Gemm& gemm, Val batch);

}  // namespace kiln::cpu
