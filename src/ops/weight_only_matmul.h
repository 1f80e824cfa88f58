#pragma once

#include <vector>

#include "ir/op.h"

namespace kiln {

// An f32 [batch..., m, k] times a [k, n] matrix of weights, each (q - zero point) * scale.
// Its other operands:
//   weights      u8  [k * bits / 8, n], where the earlier of two rows has the low bits
//   scales       f32 [k / block, n]
//   zero points  u8  [k / block, n], or [1, 1] if they are all the same
// Both quotients are rounded up.
struct WeightOnlyMatMul {
  int bits;       // 4 or 8
  int64_t block;  // rows that share a scale; no byte has quantised values of two blocks
  int64_t depth;  // k
  // None, or the 16 numbers that 4-bit values stand for. A weight is then levels[q] * scale.
  std::vector<float> levels;

  int values_in_byte() const { return 8 / bits; }
  int64_t bytes_for(int64_t quants) const { return (quants * bits + 7) / 8; }
  int64_t blocks() const { return (depth + block - 1) / block; }
  Type weights_type(int rank, const Dim& columns) const;  // as a MatMul would take them

  static constexpr std::string_view kName = "weight_only_matmul";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
