#include "compose/linear.h"
#include "compose/math.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value matmul(const Node& node, Builder& b) {
  return matrix_product(b, node.input(0), node.input(1));
}

// From opset 29, the left operand may have any rank but 0.
Value gemm_operand(const Node& node, Builder& b, size_t index, std::string_view transposed) {
  const Value x = node.input(index);
  if (x.rank() != 2 && (index != 0 || node.opset() < 29)) {
    fail("\"{}\" must be a matrix, but has shape {}", node.input_name(index), to_string(x.shape()));
  }
  return node.flag(transposed) && x.rank() >= 2 ? transpose_matrices(b, x) : x;
}

// The factors are floats even where the matrices are not.
Value gemm(const Node& node, Builder& b) {
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  const auto scaled = [&](Value x, double factor) {
    const Expr term = alpha == 1 && beta == 1 ? Expr(b, x) : able_to_hold({b, x}, {alpha, beta});
    return factor == 1 ? term : term * factor;
  };
  const Value left = gemm_operand(node, b, 0, "transA");
  Expr y = scaled(matrix_product(b, left, gemm_operand(node, b, 1, "transB")), alpha);
  if (node.has_input(2) && beta != 0) y = y + scaled(fit_to(b, node.input(2), y.shape()), beta);
  return y.cast(left.dtype());
}

}  // namespace

Operators matmul_operators() {
  return {
      {"Gemm", 1, gemm},
      {"MatMul", 1, matmul},
  };
}

}  // namespace kiln::onnx
