#pragma once

#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// A matmul of one or a few rows or columns. Its other operand is read where it lies, since packing
// that would take longer than the product.
struct MatvecConfig {
  // Both as [batch..., n, depth], so the right one is transposed.
  enum Operand : uint8_t { kMatrix, kVectors };

  int long_axis;    // of the result: the matrix's n
  bool takes_dots;  // the lanes walk the depth, or else the long axis
  int64_t chunk;    // of the long axis, in one region

  static constexpr std::string_view kName = "matvec";
  void fields(Fields& f) const;
  AnyEmitter emitter(Kernel& k) const;
};

struct MatvecChoice {
  MatvecConfig config;
  View matrix;
  View vectors;  // for dot products, their depth must be made contiguous
  Dim is_taken;  // 1 in the runs where the vectors are few enough, and otherwise 0
};

// For a fusion whose anchor is a MatMul.
std::optional<MatvecChoice> choose_matvec(const Fusion& fusion, const Machine& machine);

}  // namespace kiln::cpu
