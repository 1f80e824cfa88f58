#include "import/tf/strict_index.h"

#include "base/error.h"
#include "ops/constant.h"

namespace kiln::tf {

Value strict(Builder& b, Value indices, const Expr::Operand& sizes) {
  if (!is_integer(indices.dtype())) fail("indices must be integers, not {}", name(indices.dtype()));
  const Expr i(b, indices.dtype() == DType::I32 ? indices : b.cast(indices, DType::I64));
  const Tensor* constant = constant_of(i);
  if (constant == nullptr) return select(i < 0, min(i, i - sizes), i);
  for (const int64_t index : constant->integers()) {
    if (index < 0) fail("index {} is out of range: it must not be negative", index);
  }
  return i;
}

}  // namespace kiln::tf
