#include "import/onnx/ops/ml/common.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

using namespace ml;

Expr linear_scores(const Node& node, Builder& b, int64_t count) {
  const Expr scores = dot_products(samples(node, b), real_matrix(node, b, "coefficients", count));
  if (!has_reals(node, "intercepts")) return scores;
  return scores + real_vector(node, b, "intercepts", count);
}

Value linear_regressor(const Node& node, Builder& b) {
  return transformed(linear_scores(node, b, node.integer("targets", 1)), post_transform(node));
}

// Two classes may share one row of coefficients.
bool has_lone_score(const Node& node, Builder& b) {
  if (has_reals(node, "intercepts")) return node.reals("intercepts").size() == 1;
  return b.decide(equal(samples(node, b).dim(1), std::ssize(node.reals("coefficients"))), false);
}

Items linear_classifier(const Node& node, Builder& b) {
  const ClassLabels labels(node);
  if (labels.count() == 2 && has_lone_score(node, b)) {
    const Expr score = linear_scores(node, b, 1);
    return {labels.second_if(score > 0),
            Value(both_scores(score, LoneScore::Probability, post_transform(node)))};
  }
  const Expr scores = linear_scores(node, b, labels.count());
  return {labels.of_best(scores), Value(transformed(scores, post_transform(node)))};
}

}  // namespace

Operators ml_linear_operators() {
  return {{"LinearClassifier", 1, linear_classifier}, {"LinearRegressor", 1, linear_regressor}};
}

}  // namespace kiln::onnx
