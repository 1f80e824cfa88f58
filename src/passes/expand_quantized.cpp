#include "passes/expand_quantized.h"

#include "base/small_float.h"
#include "ops/quantize.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

using rules::compute;

// Adds or subtracts the node's zero point, unless that is known to be zero.
Value shifted(const Node& node, Builder& b, Fn fn, Value x) {
  const Value zero_point = node.input(2);
  if (rules::uniform_value(zero_point) == 0 &&
      rules::spans(node.input(0).shape(), zero_point.shape())) {
    return x;
  }
  return compute(b, fn, {x, b.cast(zero_point, DType::F32)});
}

Value quantized(const Node& node, Builder& b, bool saturate) {
  const DType dtype = node.output().dtype();
  Value x = compute(b, Fn::Div, {node.input(0), node.input(1)});
  if (is_integer(dtype)) x = compute(b, Fn::Round, {x});
  x = shifted(node, b, Fn::Add, x);
  if (saturate && is_float(dtype)) {
    const double limit = small_float(dtype).limit();
    x = compute(b, Fn::Max, {x, rules::scalar_like(b, x, -limit)});
    x = compute(b, Fn::Min, {x, rules::scalar_like(b, x, limit)});
  }
  return b.cast(x, dtype);
}

}  // namespace

Value expand_quantized(Node& node, Builder& b) {
  if (const auto* op = node.as<Quantize>()) return quantized(node, b, op->saturate);
  if (node.as<Dequantize>() == nullptr) return {};
  // Large weights stay narrow, since fold() declines this Cast too.
  const Value steps = shifted(node, b, Fn::Sub, b.cast(node.input(0), DType::F32));
  return compute(b, Fn::Mul, {steps, node.input(1)});
}

}  // namespace kiln
