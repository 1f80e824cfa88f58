#include "compose/indexing.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value gather(const Node& node, Builder& b) {
  return take(b, node.input(0), node.input(1), node.axis("axis", 0));
}

Value gather_elements(const Node& node, Builder& b) {
  return take_along(b, node.input(0), node.input(1), node.axis("axis", 0));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", 1, gather},
      {"GatherElements", 11, gather_elements},
  };
}

}  // namespace kiln::onnx
