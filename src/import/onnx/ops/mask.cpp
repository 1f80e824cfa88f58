#include "compose/masks.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value trilu(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  if (x.rank() < 2)
    fail("the input must have 2 axes or more, but has shape {}", to_string(x.shape()));
  const Value k = node.has_input(1) ? as_scalar(b, node.input(1)) : b.from_dim(0);
  const Expr diagonal = diagonal_numbers(b, x.dim(x.rank() - 2), x.shape().back());
  return select(node.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

Value eye_like(const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() != 2) fail("the input must be a matrix, but has shape {}", to_string(x.shape()));
  const DType dtype = node.has("dtype") ? to_dtype(node.integer("dtype")) : x.dtype();
  return equal(diagonal_numbers(b, x.dim(0), x.dim(1)), Dim(node.integer("k", 0))).cast(dtype);
}

// Negative indices count from the end since opset 11.
Value one_hot(const Node& node, Builder& b) {
  Expr indices = Expr(b, node.input(0)).cast(DType::I64);
  const Dim depth = only_element_of(b, b.cast(node.input(1), DType::I64));
  const Value values = node.input(2);
  require_shape(b, "the pair of values", values, {2});
  if (node.opset() >= 11) indices = select(indices < 0, indices + depth, indices);
  const int axis = resolve_axis(node.integer("axis", -1), indices.rank() + 1);
  const Value off = b.slice(values, 0, 0, 1);
  const Value on = b.slice(values, 0, 1, 1);
  return select(kiln::one_hot(indices, depth, axis), on, off);
}

}  // namespace

Operators mask_operators() {
  return {
      {"EyeLike", 9, eye_like},
      {"OneHot", 9, one_hot},
      {"Trilu", 14, trilu},
  };
}

}  // namespace kiln::onnx
