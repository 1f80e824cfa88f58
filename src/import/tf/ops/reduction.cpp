#include <cmath>

#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// With no axes, nothing is reduced.
template <Expr (*formula)(const Expr&, const Axes&)>
Value reduce(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const Axes axes = resolve_axes(node.known(b, 1), x.rank());
  const Value result = formula(widened(x), axes).cast(x.dtype());
  return node.flag("keep_dims") ? result : squeeze(b, result, axes);
}

template <Reduction reduction>
Expr plain(const Expr& x, const Axes& axes) {
  return x.reduce(reduction, axes);
}

// TensorFlow passes over NaN.
template <Reduction extreme>
Value arg(const Node& node, Builder& b) {
  Expr x(b, node.input(0));
  const int axis = node.known_axis(b, 1, node.input(0).rank());
  b.require(at_least(x.dim(axis), 1), "axis {} is empty", {axis});
  if (is_float(x.dtype()))
    x = select(is_nan(x), extreme == Reduction::Max ? -HUGE_VAL : HUGE_VAL, x);
  const Value position = squeeze(b, position_of(extreme, x, axis, Tie::First), {axis});
  return b.cast(position, node.dtype("output_type", DType::I64));
}

template <Reduction reduction, bool of_logarithms = false>
Value cumulative(const Node& node, Builder& b) {
  return cumulate(b, reduction, node.input(0), node.known_axis(b, 1, node.input(0).rank()),
                  {.exclusive = node.flag("exclusive"),
                   .reverse = node.flag("reverse"),
                   .of_logarithms = of_logarithms});
}

template <Expr (*formula)(const Expr&, const Axes&)>
Value over_rows(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return formula(x, {resolve_axis(-1, x.rank())});
}

Value l2_loss(const Node& node, Builder& b) {
  const Expr x = widened({b, node.input(0)});
  return (sum(x * x, all_axes(x.rank())) * 0.5).reshape({}).cast(node.input(0).dtype());
}

void require_matrix(Value logits) {
  if (logits.rank() != 2)
    fail("the logits must be [batch, classes], but have shape {}", to_string(logits.shape()));
}

// The loss of each row, from that of each class, and the gradient of the logits.
Values loss_and_gradient(const Expr& losses, const Expr& gradient, DType dtype) {
  return {sum(losses, {1}).reshape({losses.dim(0)}).cast(dtype), gradient.cast(dtype)};
}

Values cross_entropy(const Node& node, Builder& b) {
  const Values operands = b.align({node.input(0), node.input(1)});
  const Shape shape = broadcast_shape({operands[0].shape(), operands[1].shape()});
  const Expr logits = widened({b, b.broadcast(operands[0], shape)});
  const Expr labels = widened({b, operands[1]});
  require_matrix(logits);
  return loss_and_gradient(-log_softmax(logits, {1}) * labels, softmax(logits, {1}) - labels,
                           node.input(0).dtype());
}

Values sparse_cross_entropy(const Node& node, Builder& b) {
  const Expr logits = widened({b, node.input(0)});
  require_matrix(logits);
  require_shape(b, "the tensor of labels", node.input(1), {logits.dim(0)});
  const Expr labels = Expr(b, unsqueeze(b, node.input(1), {1})).cast(DType::I64);
  require_labels_in_range(labels, logits.dim(1));
  const Expr is_label = equal(positions(b, logits.dim(1), 1, 2), labels);
  const Expr losses = select(is_label | is_nan(logits), -log_softmax(logits, {1}), 0);
  return loss_and_gradient(losses, softmax(logits, {1}) - is_label.cast(logits.dtype()),
                           node.input(0).dtype());
}

}  // namespace

Operators reduction_operators() {
  return {
      {"All", reduce<plain<Reduction::Min>>},
      {"Any", reduce<plain<Reduction::Max>>},
      {"ArgMax", arg<Reduction::Max>},
      {"ArgMin", arg<Reduction::Min>},
      {"Cumprod", cumulative<Reduction::Product>},
      {"Cumsum", cumulative<Reduction::Sum>},
      {"CumulativeLogsumexp", cumulative<Reduction::Sum, true>},
      {"EuclideanNorm", reduce<euclidean_norm>},
      {"L2Loss", l2_loss},
      {"LogSoftmax", over_rows<log_softmax>},
      {"Max", reduce<plain<Reduction::Max>>},
      {"Mean", reduce<mean>},
      {"Min", reduce<plain<Reduction::Min>>},
      {"Prod", reduce<plain<Reduction::Product>>},
      {"Softmax", over_rows<softmax>},
      {"SoftmaxCrossEntropyWithLogits", cross_entropy},
      {"SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy},
      {"Sum", reduce<sum>},
  };
}

}  // namespace kiln::tf
