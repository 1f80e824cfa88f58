#include "targets/cpu/kernels/staged_rows.h"

namespace kiln::cpu {

// Whole vectors are stored, so each tap may run over into the next, and the last into spare room.
StagedRows::StagedRows(Kernel& kernel, const Gemm& gemm, const Encoding& encoding, DType type,
                       const Dim& capacity)
    : k_(kernel),
      gemm_(gemm),
      encoding_(encoding),
      type_(type),
      row_bytes_(round_up(gemm.right.depth() * size_of(type), kernel.machine().vector_bytes)),
      start_(kernel.reserve_scratch(capacity * row_bytes_ + kernel.machine().vector_bytes)) {}

void StagedRows::fill(const RowTable& table, Val count) const {
  const int64_t bytes = size_of(type_);
  const int width = k_.machine().vector_bytes / static_cast<int>(bytes);
  k_.loop(count, [&](Val row) {
    const Val start = addresses(row, 1)[0];
    k_.repeat(gemm_.taps, [&](Val tap) {
      const Val from = table.addresses(row, 1, tap)[0];
      const Val to = start + tap * k_.size(gemm_.tap_depth * bytes);
      k_.sweep(0, k_.size(gemm_.tap_depth), gemm_.tap_depth, width, [&](Val i, Lanes lanes) {
        const DType dtype = encoding_.dtype();
        const Val elements = k_.load(dtype, from + i * size_of(dtype), lanes);
        k_.store(to + i * bytes, encoding_.as_operand(elements, type_), {width});
      });
    });
  });
}

std::vector<Val> StagedRows::addresses(Val first, int count) const {
  const Val corner = start_ + first * k_.size(row_bytes_);
  std::vector<Val> rows(count);
  for (int r = 0; r < count; ++r) rows[r] = corner + k_.size(row_bytes_ * r);
  return rows;
}

}  // namespace kiln::cpu
