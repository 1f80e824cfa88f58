#pragma once

#include <functional>

#include "import/onnx/item.h"
#include "import/onnx/proto.h"
#include "ops/builder.h"

namespace kiln::onnx {

// An operator that the user supplies: exactly one of these is set.
struct CustomOperator {
  // Gives the function that a node with these inputs stands for.
  std::function<proto::Function(const proto::Node&, const Items& inputs)> compose;
  std::function<Values(const proto::Node&, Builder&, const Values& inputs)> import;
};

}  // namespace kiln::onnx
