#include "compose/einsum.h"
#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value einsum(const Node& node, Builder& b) {
  return kiln::einsum(b, node.text("equation"), node.inputs());
}

}  // namespace

Operators linear_algebra_operators() {
  return {
      {"Einsum", 12, einsum},
  };
}

}  // namespace kiln::onnx
