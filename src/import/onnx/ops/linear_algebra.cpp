#include "compose/determinant.h"
#include "compose/einsum.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value einsum(const Node& node, Builder& b) {
  return kiln::einsum(b, node.text("equation"), node.inputs());
}

Value det(const Node& node, Builder& b) { return determinant(b, node.input(0)); }

// Each selection has a matrix of its own. As a sum of products it reads that matrix in place, where
// a MatMul would need a copy.
Value grouped_matmul(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value groups = node.input(2);
  if (x.rank() != 2 || weights.rank() != 3 || groups.rank() != 2) {
    fail("the inputs must have 2, 3 and 2 axes, but have shapes {}, {} and {}",
         to_string(x.shape()), to_string(weights.shape()), to_string(groups.shape()));
  }
  const int inner = node.flag("transB") ? 3 : 2;
  const int outer = node.flag("transB") ? 2 : 3;
  require_shape(b, "the input", x, {groups.dim(0), weights.dim(inner - 1)});
  const Value rows = unsqueeze(b, x, {1, outer});
  const Value indices = unsqueeze(b, groups, {2, 3});
  const Expr matrices = widened({b, b.gather(unsqueeze(b, weights, {1}), {0}, {indices})});
  Expr y(b, squeeze(b, sum(matrices * widened({b, rows}), {inner}), {inner}));
  if (node.has_input(3)) {
    require_shape(b, "the bias", node.input(3), {weights.dim(0), y.dim(2)});
    y = y + widened({b, take(b, node.input(3), groups, 0)});
  }
  return y.cast(x.dtype());
}

}  // namespace

Operators linear_algebra_operators() {
  return {
      {"Det", 11, det},
      {"Einsum", 12, einsum},
      {"GroupedMatMul", 29, grouped_matmul},
  };
}

}  // namespace kiln::onnx
