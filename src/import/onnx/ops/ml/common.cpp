#include "import/onnx/ops/ml/common.h"

#include <numbers>

#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/ops/batch.h"

namespace kiln::onnx::ml {
namespace {

// Zeros stay zeros, and take no share.
Expr softmax_of_nonzero(const Expr& x) {
  constexpr double kZero = 1e-7;
  const Expr e = select(abs(x) <= kZero, 0, exp(x - x.reduce(Reduction::Max, {1})));
  return e / sum(e, {1});
}

// By Winitzki's approximation of the inverse of erf, as in ONNX's reference implementation.
Expr probit(const Expr& p) {
  constexpr double kA = 0.147;
  const Expr x = 2 * p - 1;
  const Expr logarithm = log((1 - x) * (1 + x));
  const Expr v = 2 / (std::numbers::pi * kA) + logarithm / 2;
  return std::numbers::sqrt2 * sign(x) * sqrt(sqrt(v * v - logarithm / kA) - v);
}

void require_same_features(const Expr& x, Value y) {
  x.builder().require(equal(x.dim(1), y.dim(1)), "the input has {} features, but must have {}",
                      {x.dim(1), y.dim(1)});
}

}  // namespace

Expr samples(const Node& node, Builder& b, DType dtype) {
  return {b, b.cast(as_batch(b, node.input(0)), dtype)};
}

bool has_reals(const Node& node, std::string_view name) {
  return node.has(name) && !node.reals(name).empty();
}

Value real_vector(const Node& node, Builder& b, std::string_view name) {
  return b.constant(float_vector(node.reals(name)));
}

Value real_vector(const Node& node, Builder& b, std::string_view name, int64_t count) {
  const Value values = real_vector(node, b, name);
  if (values.dim(0) != count) {
    fail("attribute \"{}\" has {} values, but must have {}", name, values.dim(0).constant(), count);
  }
  return values;
}

Value real_matrix(const Node& node, Builder& b, std::string_view name, int64_t rows) {
  const Value values = real_vector(node, b, name);
  const int64_t count = values.dim(0).constant();
  if (rows < 1 || count == 0 || count % rows != 0) {
    fail("attribute \"{}\" has {} values, which do not make {} rows", name, count, rows);
  }
  return b.reshape(values, {rows, count / rows});
}

Expr dot_products(const Expr& x, Value y) {
  Builder& b = x.builder();
  require_same_features(x, y);
  return {b, b.matmul(x, transpose_matrices(b, y))};
}

// From the differences: a matrix product would lose the distance between near points.
Expr squared_distances(const Expr& x, Value y) {
  Builder& b = x.builder();
  require_same_features(x, y);
  const Expr gaps = Expr(b, unsqueeze(b, x, {2})) - transpose_matrices(b, y);
  return sum(gaps * gaps, {1}).reshape({x.dim(0), y.dim(0)});
}

PostTransform post_transform(const Node& node) {
  return node.choice<PostTransform>("post_transform", {{"NONE", PostTransform::None},
                                                       {"SOFTMAX", PostTransform::Softmax},
                                                       {"LOGISTIC", PostTransform::Logistic},
                                                       {"SOFTMAX_ZERO", PostTransform::SoftmaxZero},
                                                       {"PROBIT", PostTransform::Probit}});
}

Expr transformed(const Expr& scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::None: break;
    case PostTransform::Softmax: return softmax(scores, {1});
    case PostTransform::Logistic: return sigmoid(scores);
    case PostTransform::SoftmaxZero: return softmax_of_nonzero(scores);
    case PostTransform::Probit: return probit(scores);
  }
  return scores;
}

// As in ONNX Runtime, a lone score takes no softmax.
Expr both_scores(const Expr& score, LoneScore kind, PostTransform transform) {
  Builder& b = score.builder();
  const auto after = [&](const Expr& first) { return Expr(b, b.concat({first, score}, 1)); };
  if (transform == PostTransform::Logistic) return sigmoid(after(-score));
  if (transform == PostTransform::Probit) return probit(after(1 - score));
  return after(kind == LoneScore::Margin ? -score : 1 - score);
}

ClassLabels::ClassLabels(const Node& node) : labels_(list_called(node, "classlabels")) {
  if (count() == 0) fail("there are no class labels");
}

Item ClassLabels::of_best(const Expr& scores) const {
  return at(position_of(Reduction::Max, scores, 1, Tie::First));
}

Item ClassLabels::second_if(const Expr& condition) const { return at(condition.cast(DType::I64)); }

Item ClassLabels::at(const Expr& positions) const {
  Builder& b = positions.builder();
  const Value indices = as_vector(b, positions);
  const Item labels = constant_of_list(b, labels_);
  if (labels.is_strings()) return take(b, labels.strings(), indices);
  return take(b, labels.tensor(), indices, 0);
}

}  // namespace kiln::onnx::ml
