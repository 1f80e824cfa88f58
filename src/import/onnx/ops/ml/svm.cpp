#include <algorithm>

#include "compose/control.h"
#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/ops/ml/common.h"
#include "import/onnx/registry.h"

// Support vector machines, as LIBSVM runs them.
namespace kiln::onnx {
namespace {

using namespace ml;

enum class KernelType : uint8_t { Linear, Polynomial, Rbf, Sigmoid };

// [samples, support vectors]
Expr kernel_values(const Node& node, const Expr& x, int64_t vector_count) {
  Builder& b = x.builder();
  const Value vectors = real_matrix(node, b, "support_vectors", vector_count);
  const auto type = node.choice<KernelType>("kernel_type", {{"LINEAR", KernelType::Linear},
                                                            {"POLY", KernelType::Polynomial},
                                                            {"RBF", KernelType::Rbf},
                                                            {"SIGMOID", KernelType::Sigmoid}});
  if (type == KernelType::Linear) return dot_products(x, vectors);
  const std::vector<double> parameters =
      has_reals(node, "kernel_params") ? node.reals("kernel_params") : std::vector<double>(3);
  if (parameters.size() != 3) fail(R"("kernel_params" must hold gamma, coef0 and the degree)");
  const double gamma = parameters[0];
  if (type == KernelType::Rbf) return exp(-gamma * squared_distances(x, vectors));
  const Expr affine = gamma * dot_products(x, vectors) + parameters[1];
  return type == KernelType::Sigmoid ? tanh(affine) : power(affine, affine.like(parameters[2]));
}

// Without support vectors, the coefficients weigh the features themselves.
Expr weighed(const Node& node, const Expr& x, int64_t count) {
  if (!has_reals(node, "rho")) fail(R"(attribute "rho" is missing)");
  return dot_products(x, real_matrix(node, x.builder(), "coefficients", count)) +
         node.reals("rho")[0];
}

Value svm_regressor(const Node& node, Builder& b) {
  const Expr x = samples(node, b);
  const int64_t vectors = node.integer("n_supports", 0);
  const Expr score = weighed(node, vectors == 0 ? x : kernel_values(node, x, vectors), 1);
  if (node.flag("one_class")) return select(score > 0, score.like(1), -1);
  return transformed(score, post_transform(node));
}

// A classifier has a contest for each pair of classes: (0, 1), (0, 2), ..., (1, 2), ...
class Contests {
 public:
  Contests(Builder& b, int64_t classes)
      : b_(b),
        classes_(classes),
        row_(positions(b, classes, 0, 2)),
        column_(positions(b, classes, 1, 2)) {}

  int64_t count() const { return classes_ * (classes_ - 1) / 2; }

  // From what each class's vectors give against each other class, [samples, classes * others].
  Expr scores(Value sides) const {
    Sizes first;
    Sizes second;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) {
        first.push_back(i * (classes_ - 1) + j - 1);
        second.push_back(j * (classes_ - 1) + i);
      }
    }
    return Expr(b_, take(b_, sides, b_.constant(integer_vector(first)), 1)) +
           take(b_, sides, b_.constant(integer_vector(second)), 1);
  }

  // [samples, i, j]: how far class i beats class j, given that of the first class in each contest.
  Expr table(const Expr& shares) const {
    const Expr i = min(row_, column_);
    const Expr j = max(row_, column_);
    const Expr contest = i * Dim(classes_) - i * (i + 1) / 2 + j - i - 1;
    const Expr share(b_, take(b_, shares, select(on_diagonal(), 0, contest), 1));
    return select(on_diagonal(), 0, select(row_ < column_, share, 1 - share));
  }

  Expr on_diagonal() const { return equal(row_, column_); }

 private:
  Builder& b_;
  int64_t classes_;
  Expr row_;
  Expr column_;
};

// A vector has a coefficient for each class but its own.
Value sides_of(const Node& node, const Expr& x, const Sizes& counts) {
  Builder& b = x.builder();
  const Value coefficients = real_matrix(node, b, "coefficients", std::ssize(counts) - 1);
  const Expr kernel = kernel_values(node, x, coefficients.dim(1).constant());
  const Values values = split(b, kernel, 1, to_shape(counts));
  const Values weights = split(b, coefficients, 1, to_shape(counts));
  Values sides;
  for (size_t i = 0; i < counts.size(); ++i)
    sides.push_back(dot_products({b, values[i]}, weights[i]));
  return b.concat(sides, 1);
}

// One pass of coordinate descent on p'Qp, for p [samples, 1, classes] that sums to 1.
Expr descend(Value q, const Expr& start, const Expr& start_qp) {
  const Dim classes = q.dim(1);
  const auto step = [&](Builder& b, Value i, const Values& carried) -> LoopState {
    const Expr p(b, carried[0]);
    const Expr qp(b, carried[1]);
    const Value index = b.reshape(i, {1});
    const Expr row(b, take(b, q, index, 1));
    const Expr change = (sum(p * qp, {2}) - take(b, qp, index, 2)) / take(b, row, index, 2);
    const Expr raised = select(equal(positions(b, classes, 2, 3), i), p + change, p);
    return {.carried = {raised / (1 + change), (qp + change * row) / (1 + change)}};
  };
  Builder& b = start.builder();
  return {b, loop(b, classes, {.carried = {start, start_qp}}, step)[0]};
}

// The probabilities of classes from those of their contests, by the second method of Wu, Lin and
// Weng. LIBSVM stops well short of the optimum, so each sample must take just the steps that it
// does.
Expr couple(const Expr& beats, const Expr& on_diagonal) {
  constexpr int64_t kMaxPasses = 100;
  constexpr double kTolerance = 0.005;
  Builder& outer = beats.builder();
  const Dim classes = beats.dim(1);
  const double even_share = 1 / static_cast<double>(classes.constant());
  const Value q =
      select(on_diagonal, sum(beats * beats, {1}), -beats * outer.transpose(beats, {0, 2, 1}));
  const auto pass = [&](Builder& b, Value /*iteration*/, const Values& carried) -> LoopState {
    const Expr p(b, carried[0]);
    const Expr qp = sum(p * q, {2}).reshape(p.shape());
    const Expr error = abs(qp - sum(p * qp, {2})).reduce(Reduction::Max, {2});
    const Expr goes_on = error >= kTolerance * even_share;
    return {.condition = goes_on.reduce(Reduction::Max, {0}).reshape({}),
            .carried = {select(goes_on | is_nan(error), descend(q, p, qp), p)}};
  };
  const Value even = fill(outer, beats.like(even_share), {beats.dim(0), 1, classes});
  return {outer, flatten(outer, loop(outer, kMaxPasses, {.carried = {even}}, pass)[0], 1)};
}

// Platt's scaling.
Expr probabilities(const Node& node, const Contests& contests, const Expr& scores) {
  constexpr double kLeast = 1e-7;
  Builder& b = scores.builder();
  const Expr logits = scores * real_vector(node, b, "prob_a", contests.count()) +
                      real_vector(node, b, "prob_b", contests.count());
  return couple(contests.table(clamp(sigmoid(-logits), kLeast, 1 - kLeast)),
                contests.on_diagonal());
}

Items svm_classifier(const Node& node, Builder& b) {
  const Expr x = samples(node, b);
  const ClassLabels labels(node);
  const PostTransform transform = post_transform(node);
  const Sizes counts = node.integers("vectors_per_class", Sizes{});
  if (std::ranges::all_of(counts, [](int64_t count) { return count == 0; })) {
    const Expr scores = weighed(node, x, labels.count());
    return {labels.of_best(scores), Value(transformed(scores, transform))};
  }
  if (std::ssize(counts) != labels.count()) {
    fail("there are vectors of {} classes, but {} labels", counts.size(), labels.count());
  }
  const Contests contests(b, labels.count());
  const Value rho = real_vector(node, b, "rho", contests.count());
  const Expr scores = contests.scores(sides_of(node, x, counts)) + rho;
  const Item label = labels.of_best(sum(contests.table((scores > 0).cast(DType::F32)), {2}));
  if (has_reals(node, "prob_a")) {
    return {label, Value(transformed(probabilities(node, contests, scores), transform))};
  }
  if (labels.count() == 2) return {label, Value(both_scores(scores, LoneScore::Margin, transform))};
  return {label, Value(transformed(scores, transform))};
}

}  // namespace

Operators ml_svm_operators() {
  return {{"SVMClassifier", 1, svm_classifier}, {"SVMRegressor", 1, svm_regressor}};
}

}  // namespace kiln::onnx
