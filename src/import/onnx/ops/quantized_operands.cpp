#include "import/onnx/ops/quantized_operands.h"

#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {

Value parameter(const Node& node, Builder& b, size_t index, Value x, int64_t axis,
                std::optional<DType> dtype) {
  if (dtype && !node.has_input(index)) return b.scalar(*dtype, 0);
  const Value given = node.input(index);
  if (given.rank() > 1) return fit_to(b, given, x.shape());
  if (given.rank() == 0 || b.decide(equal(given.dim(0), 1), false)) return b.reshape(given, {});
  const int place = resolve_axis(axis, x.rank());
  require_shape(b, format("\"{}\"", node.input_name(index)), given, {x.dim(place)});
  return place_at(b, given, place, x.rank());
}

Quantization whole_tensor(const Node& node, Builder& b, size_t index, DType quants) {
  return {as_scalar(b, node.input(index)),
          node.has_input(index + 1) ? as_scalar(b, node.input(index + 1)) : b.scalar(quants, 0)};
}

Expr import_as(std::string_view name, const Node& node, Builder& b, const Values& inputs) {
  const Operator& op = *find_operator("", name, kNewestOpset);
  return {b, op.import(node.with_inputs(inputs), b).front().tensor()};
}

}  // namespace kiln::onnx
