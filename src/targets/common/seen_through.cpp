#include "targets/common/seen_through.h"

#include "ops/movement.h"

namespace kiln {

std::optional<View> seen_through(const Node& node, const View& x) {
  if (const auto* op = node.as<Transpose>()) return transposed(x, op->permutation);
  if (const auto* op = node.as<Broadcast>()) return broadcast(x, op->shape);
  if (const auto* op = node.as<Reshape>()) return reshaped(x, op->shape);
  const auto* op = node.as<Slice>();
  if (op == nullptr) return std::nullopt;
  View part = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    part = sliced(part, axis, op->start[axis], op->shape[axis], op->step[axis]);
  }
  return part;
}

}  // namespace kiln
