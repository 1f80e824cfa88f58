#include "ops/node_dims.h"

#include "ops/check.h"

namespace kiln {

Shape symbolic_dims(const Node& node) {
  const auto* check = node.as<Check>();
  Shape dims = check != nullptr ? joined({check->condition.value}, check->details)
                                : node.op().symbolic_dims();
  for (const Value result : node.outputs()) dims = joined(std::move(dims), result.shape());
  std::erase_if(dims, [](const Dim& dim) { return dim.is_constant(); });
  return dims;
}

}  // namespace kiln
