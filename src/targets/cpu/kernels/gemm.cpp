#include "targets/cpu/kernels/gemm.h"

#include "targets/cpu/kernels/blocked_gemm.h"
#include "targets/cpu/kernels/dots.h"

namespace kiln::cpu {

Val Gemm::first_column(Kernel& k, Val batch) const {
  return batch_axes.empty() ? batch * k.size(right.columns()) : Val(0);
}

RowTable::RowTable(Kernel& kernel, const Gemm& gemm, const Dim& capacity)
    : k_(kernel),
      gemm_(gemm),
      start_(kernel.reserve_scratch(capacity * gemm.taps * kAddressBytes)) {}

Val RowTable::entry(Val row, Val tap) const {
  return start_ + row * (gemm_.taps * kAddressBytes) + tap * kAddressBytes;
}

void RowTable::fill(Val batch, Val first, Val existing, Val count) const {
  k_.loop(count, [&](Val row) {
    gemm_.locate(batch, first + no_more_than(row, existing - 1),
                 [&](Val tap, Val address) { k_.store(entry(row, tap), address); });
  });
}

std::vector<Val> RowTable::addresses(Val first, int count, Val tap) const {
  const Val corner = entry(first, tap);
  std::vector<Val> rows(count);
  for (int r = 0; r < count; ++r) {
    rows[r] = k_.load(DType::I64, corner + r * gemm_.taps * kAddressBytes);
  }
  return rows;
}

void emit_gemm(Kernel& k, const Gemm& gemm, const Fusion& fusion) {
  const Dim products = gemm.right.batches() * gemm.rows * gemm.right.depth();
  k.launch().flops = 2 * products * gemm.right.columns();
  const int group = choose_arithmetic(k.machine(), gemm.result, fusion).group();
  k.launch().instructions =
      ceil_div(products, group) * ceil_div(gemm.right.columns(), k.machine().lanes());
  (group == 1 && prefers_dots(k.machine(), gemm) ? emit_dots : emit_blocked_gemm)(k, gemm, fusion);
}

}  // namespace kiln::cpu
