#pragma once

#include "ir/op.h"

namespace kiln {

// [batch..., m, k] times [batch..., k, n], of one rank and type. Batch axes broadcast as Pointwise
// operands do.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
