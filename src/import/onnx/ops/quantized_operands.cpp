#include "import/onnx/ops/quantized_operands.h"

#include <algorithm>

#include "compose/shapes.h"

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

Axes channels_first(const Node& node) {
  const int rank = node.input(0).rank();
  if (rank < 3) fail("\"{}\" needs batch, channel and spatial axes", node.input_name(0));
  Axes order = all_axes(rank);
  if (node.flag("channels_last")) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

}  // namespace kiln::onnx
