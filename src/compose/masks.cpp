#include "compose/masks.h"

#include "compose/indexing.h"
#include "compose/shapes.h"

namespace kiln {

Expr diagonal_numbers(Builder& b, const Dim& rows, const Dim& columns) {
  const Expr column = positions(b, columns, 1, 2);
  return column - positions(b, rows, 0, 2);
}

Expr one_hot(const Expr& indices, const Dim& depth, int axis) {
  Builder& b = indices.builder();
  b.require(at_least(depth, 0), "the depth {} must not be negative", {depth});
  const Expr classes = positions(b, depth, axis, indices.rank() + 1);
  return equal(classes, unsqueeze(b, indices, {axis}));
}

}  // namespace kiln
