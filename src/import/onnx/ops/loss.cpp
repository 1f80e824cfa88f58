#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

enum class Summary : uint8_t { Mean, Sum, None };

Expr scores_of(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  if (x.rank() < 2)
    fail("the scores must be [batch, classes, ...], but have shape {}", to_string(x.shape()));
  return widened(x);
}

Value loss(const Node& node, const Expr& log_probabilities) {
  Builder& b = log_probabilities.builder();
  Shape shape = log_probabilities.shape();
  shape.erase(shape.begin() + 1);
  require_shape(b, "the tensor of labels", node.input(1), shape);
  const Expr labels = Expr(b, node.input(1)).cast(DType::I64);
  const Expr ignored = node.has("ignore_index")
                           ? equal(labels, Dim(node.integer("ignore_index")))
                           : Expr(b, b.broadcast(b.scalar(DType::Bool, 0), shape));
  const Expr classes = select(ignored, 0, labels);
  require_labels_in_range(classes, log_probabilities.dim(1));

  Expr weights = log_probabilities.like(1);
  if (node.has_input(2)) {
    require_shape(b, "the tensor of weights", node.input(2), {log_probabilities.dim(1)});
    weights = widened({b, take(b, node.input(2), classes, 0)});
  }
  const Expr picked(
      b, squeeze(b, take_along(b, log_probabilities, unsqueeze(b, classes, {1}), 1), {1}));
  Expr y = select(ignored, 0, -picked * weights);

  const auto total = [](const Expr& x) { return sum(x, all_axes(x.rank())).reshape({}); };
  const auto summary = node.choice<Summary>(
      "reduction", {{"mean", Summary::Mean}, {"sum", Summary::Sum}, {"none", Summary::None}});
  if (summary != Summary::None) y = total(y);
  if (summary == Summary::Mean) y = y / total(select(ignored, 0, weights));
  return y.cast(node.input(0).dtype());
}

Value negative_log_likelihood_loss(const Node& node, Builder& b) {
  return loss(node, scores_of(node, b));
}

Values softmax_cross_entropy_loss(const Node& node, Builder& b) {
  const Expr log_probabilities = log_softmax(scores_of(node, b), {1});
  return {loss(node, log_probabilities), log_probabilities.cast(node.input(0).dtype())};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, negative_log_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy_loss},
  };
}

}  // namespace kiln::onnx
