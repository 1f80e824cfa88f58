#pragma once

#include "ops/block_matmul.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// The left operand of a BlockMatMul, rounded to bytes in a thread's scratch. Each block of a row is
// its bytes, their f32 scale, and their i32 sum times `sum_factor`. For 4-bit weights,
// each eight bytes have those at even places first, as a word has them in its low nibbles.
class QuantizedRows {
 public:
  QuantizedRows(Kernel& kernel, const Dim& capacity, int sum_factor);

  void fill(Val row, Val source) const;  // from the f32 at `source`

  int64_t block_bytes() const { return op_.block + 2 * kFloatBytes; }
  int64_t row_bytes() const { return blocks_ * block_bytes(); }
  Val address(Val row) const { return start_ + row * row_bytes(); }
  Val scale(Val block) const { return k_.load(DType::F32, block + op_.block); }
  Val sum(Val block) const { return k_.load(DType::I32, block + (op_.block + kFloatBytes)); }

 private:
  using Elements = std::function<Val(Val first)>;

  Val norm_factor(Val source, float epsilon) const;
  void quantize_block(Val block, const Elements& elements) const;

  Kernel& k_;
  const BlockMatMul& op_;
  int64_t depth_;
  int64_t blocks_;
  int sum_factor_;
  Val start_;
};

}  // namespace kiln::cpu
