#pragma once

#include "targets/cpu/kernels/row_table.h"
#include "targets/cpu/kernels/scaled/rows.h"

namespace kiln::cpu {

// A block of a direct product's rows in scaled i16, which all panels then use.
class ScaledGemmRows {
 public:
  ScaledGemmRows(Kernel& kernel, const Gemm& gemm, const RowTable& table, const DepthBlocks& blocks,
                 Val equalizer, const Dim& capacity);

  void fill(Val count) const;  // from the table's first rows
  TileValues multiply(RegisterTile& tile, Val first_row, Val panel, int64_t panel_stride) const;

 private:
  void gather(Val row, Val destination) const;
  Val has_infinite_scale(Val first_row, Val count) const;
  Val multiply_in_f32(Val row, Val columns, int64_t panel_stride) const;

  Kernel& k_;
  const Gemm& gemm_;
  const RowTable& table_;
  Val equalizer_;
  int64_t tap_depth_;
  int64_t rows_at_once_;
  RowScaler scaler_;
  ScaledRows rows_;
  Val overflows_;  // the address of whether any row does
};

}  // namespace kiln::cpu
