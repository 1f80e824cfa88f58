// The layers of a transformer, other than attention.
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Values rms_normalization(const Node& node, Builder& b) {
  const Expr x = widened({b, node.input(0)});
  const Axes axes = axis_range(node.axis("axis", -1), x.rank());
  const Expr factor = inverse_rms(x, axes, node.real("epsilon", 1e-5));
  const Expr scale = widened({b, fit_to(b, node.input(1), x.shape())});
  const DType stash = node.has("stash_type") ? to_dtype(node.integer("stash_type")) : DType::F32;
  return {((x * factor).cast(scale.dtype()) * scale).cast(node.input(1).dtype()),
          factor.cast(stash)};
}

Value gated(const Node& node, const Expr& gate) {
  const Value linear = node.input(1);
  require_shape(gate.builder(), format("\"{}\"", node.input_name(1)), linear, gate.shape());
  return (gate * widened({gate.builder(), linear})).cast(linear.dtype());
}

Value geglu(const Node& node, Builder& b) {
  const Expr x = widened({b, node.input(0)});
  const bool exact = node.choice<bool>("approximate", {{"none", true}, {"tanh", false}});
  return gated(node, exact ? gelu(x) : tanh_gelu(x));
}

Value swiglu(const Node& node, Builder& b) {
  const Expr x = widened({b, node.input(0)});
  return gated(node, x * sigmoid(x * node.real("alpha", 1)));
}

}  // namespace

Operators transformer_operators() {
  return {
      {"GeGLU", 29, geglu},
      {"RMSNormalization", 23, rms_normalization},
      // ONNX Runtime's name for the same, which has a second result.
      {"SimplifiedLayerNormalization", 1, rms_normalization},
      {"SwiGLU", 28, swiglu},
  };
}

}  // namespace kiln::onnx
