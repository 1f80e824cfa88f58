#include "compose/determinant.h"
#include "compose/einsum.h"
#include "compose/expr.h"
#include "compose/linear.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

Value matrices(Builder& b, Value x, bool is_transposed) {
  if (x.rank() < 2) fail("matrices need two axes, but an input has shape {}", to_string(x.shape()));
  return is_transposed ? transpose_matrices(b, x) : x;
}

Value mat_mul(const Node& node, Builder& b) {
  for (const Value x : {node.input(0), node.input(1)}) {
    if (x.rank() != 2) fail("an input must be a matrix, but has shape {}", to_string(x.shape()));
  }
  return b.matmul(matrices(b, node.input(0), node.flag("transpose_a")),
                  matrices(b, node.input(1), node.flag("transpose_b")));
}

// Only V3 has `Tout`, which may be wider than the inputs.
Value batch_mat_mul(const Node& node, Builder& b) {
  const DType dtype = node.dtype("Tout", node.input(0).dtype());
  return b.matmul(matrices(b, b.cast(node.input(0), dtype), node.flag("adj_x")),
                  matrices(b, b.cast(node.input(1), dtype), node.flag("adj_y")));
}

Value einstein_sum(const Node& node, Builder& b) {
  return einsum(b, node.text("equation"), node.inputs());
}

Value matrix_determinant(const Node& node, Builder& b) { return determinant(b, node.input(0)); }

Value cross(const Node& node, Builder& b) {
  const int axis = resolve_axis(-1, node.input(0).rank());
  b.require(equal(node.input(0).dim(axis), 3), "the last axis must have size 3, not {}",
            {node.input(0).dim(axis)});
  require_shape(b, "the second input", node.input(1), node.input(0).shape());
  const auto part = [&](size_t input, int i) {
    return Expr(b, b.slice(node.input(input), axis, i % 3, 1));
  };
  Values parts;
  for (int i = 0; i < 3; ++i)
    parts.push_back(part(0, i + 1) * part(1, i + 2) - part(0, i + 2) * part(1, i + 1));
  return b.concat(parts, axis);
}

}  // namespace

Operators linalg_operators() {
  return {
      {"BatchMatMul", batch_mat_mul},
      {"BatchMatMulV2", batch_mat_mul},
      {"BatchMatMulV3", batch_mat_mul},
      {"Cross", cross},
      {"Einsum", einstein_sum},
      {"MatMul", mat_mul},
      {"MatrixDeterminant", matrix_determinant},
  };
}

}  // namespace kiln::tf
