#pragma once

#include "base/error.h"
#include "compose/shapes.h"

// For operators that take either one row or a batch of rows.
namespace kiln::onnx {

inline void require_rank_1_or_2(Value x) {
  if (x.rank() != 1 && x.rank() != 2) fail("the input has rank {}, not 1 or 2", x.rank());
}

inline Value as_batch(Builder& b, Value x) {
  require_rank_1_or_2(x);
  return flatten(b, x, x.rank() - 1);
}

}  // namespace kiln::onnx
