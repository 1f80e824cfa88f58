#pragma once

#include "compose/expr.h"
#include "compose/shapes.h"
#include "import/tf/node.h"

namespace kiln::tf {

// An input with a number for each position on `axis` of `x`, ready to meet it.
inline Expr per_channel(const Node& node, size_t index, const Expr& x, int axis) {
  Builder& b = x.builder();
  require_shape(b, format("input {}", index), node.input(index), {x.dim(axis)});
  return {b, place_at(b, b.cast(node.input(index), x.dtype()), axis, x.rank())};
}

}  // namespace kiln::tf
