#pragma once

#include "targets/cpu/kernels/arithmetic.h"
#include "targets/cpu/kernels/row_table.h"

namespace kiln::cpu {

// A block of a product's rows, converted to the narrow type that its register tile takes. Each is
// one stretch of scratch, which all panels then use.
class StagedRows {
 public:
  StagedRows(Kernel& kernel, const Gemm& gemm, const Encoding& encoding, DType type,
             const Dim& capacity);

  void fill(const RowTable& table, Val count) const;  // from the table's first rows
  std::vector<Val> addresses(Val first, int count) const;

 private:
  Kernel& k_;
  const Gemm& gemm_;
  const Encoding& encoding_;
  DType type_;
  Dim row_bytes_;
  Val start_;
};

}  // namespace kiln::cpu
