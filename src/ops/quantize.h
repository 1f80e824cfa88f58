#pragma once

#include "ir/op.h"

// Between real numbers and their quantised values. Both take x, an f32 scale, and a zero point in
// the type of the quantised values, which broadcast as the operands of Pointwise do. The real
// numbers are f32. They stay whole, so that a target can choose to compute on the quantised values.
namespace kiln {

// For integers, round(x / scale) + zero point, with ties to even, and cast so that it
// saturates. Floats are rounded only by that cast.
struct Quantize {
  bool saturate = true;  // whether floats stop at their greatest value too

  static constexpr std::string_view kName = "quantize";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// (x - zero point) * scale
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
