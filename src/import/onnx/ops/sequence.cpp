// Sequences and optionals.
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Items identity(const Node& node, Builder& /*b*/) { return {node.item(0)}; }

}  // namespace

Operators sequence_operators() {
  return {
      {"Identity", 1, identity},  //
  };
}

}  // namespace kiln::onnx
