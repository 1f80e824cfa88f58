#include <algorithm>

#include "import/onnx/ops/ml/common.h"
#include "import/onnx/ops/ml/tree_attributes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

using namespace ml;

// In the order of TreeEnsemble's codes.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

// In f64 if they or the thresholds are, so that no comparison is rounded.
Expr samples_for_trees(const Node& node, Builder& b) {
  const auto is_f64 = [&](std::string_view name) {
    return node.has(name) && node.tensor(name).dtype() == DType::F64;
  };
  const bool is_wide = node.input(0).dtype() == DType::F64 || is_f64("nodes_values_as_tensor") ||
                       is_f64("nodes_splits");
  return samples(node, b, is_wide ? DType::F64 : DType::F32);
}

Expr aggregated(const Expr& x, const Trees& trees, Aggregate aggregate) {
  if (aggregate == Aggregate::Min) return count_votes(x, trees, Reduction::Min);
  if (aggregate == Aggregate::Max) return count_votes(x, trees, Reduction::Max);
  const Expr total = count_votes(x, trees, Reduction::Sum);
  return aggregate == Aggregate::Sum ? total : total / Dim(std::ssize(trees.roots));
}

Expr plus_base(const Expr& scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  const int64_t targets = scores.dim(1).constant();
  if (std::ssize(base) != targets) {
    fail("there are {} base values, but {} targets or classes", base.size(), targets);
  }
  return scores + scores.builder().constant(Tensor::from_doubles(scores.dtype(), {targets}, base));
}

// For `decision_leaf` and `decision_path`, skl2onnx repeats a leaf's vote for each class, and
// relies on ONNX Runtime to read only the first.
void drop_repeated_votes(Trees& trees) {
  std::vector<bool> has_voted(trees.nodes.size());
  std::vector<Trees::Vote> firsts;
  for (const Trees::Vote& vote : trees.votes) {
    if (!has_voted[vote.leaf]) firsts.push_back(vote);
    has_voted[vote.leaf] = true;
  }
  trees.votes = std::move(firsts);
}

Value tree_ensemble_regressor(const Node& node, Builder& b) {
  Trees trees = trees_by_id(node, "target", node.integer("n_targets"));
  if (trees.targets == 1) drop_repeated_votes(trees);
  const auto aggregate =
      node.choice<Aggregate>("aggregate_function", {{"SUM", Aggregate::Sum},
                                                    {"AVERAGE", Aggregate::Average},
                                                    {"MIN", Aggregate::Min},
                                                    {"MAX", Aggregate::Max}});
  const Expr scores = plus_base(aggregated(samples_for_trees(node, b), trees, aggregate),
                                reals_or_tensor(node, "base_values"));
  return transformed(scores, post_transform(node)).cast(DType::F32);
}

// Exporters give all the votes of a model of two classes to the first, and mean the second. Only
// the signs of the weights tell a forest's probability from the margin of boosted trees.
Items lone_score_classifier(const Expr& x, Trees trees, const std::vector<double>& base,
                            const ClassLabels& labels, PostTransform transform) {
  const bool is_margin =
      transform == PostTransform::Logistic ||
      std::ranges::any_of(trees.votes, [](const Trees::Vote& vote) { return vote.weight < 0; });
  trees.targets = 1;
  const Expr score = plus_base(count_votes(x, trees, Reduction::Sum), base);
  const LoneScore kind = is_margin ? LoneScore::Margin : LoneScore::Probability;
  return {labels.second_if(score > (is_margin ? 0 : 0.5)),
          Value(both_scores(score, kind, transform).cast(DType::F32))};
}

Items tree_ensemble_classifier(const Node& node, Builder& b) {
  const Expr x = samples_for_trees(node, b);
  const ClassLabels labels(node);
  const PostTransform transform = post_transform(node);
  Trees trees = trees_by_id(node, "class", labels.count());
  std::vector<double> base = reals_or_tensor(node, "base_values");
  if (labels.count() == 2 && base.size() < 2) {
    if (std::ranges::all_of(trees.votes, [](const auto& vote) { return vote.target == 0; })) {
      return lone_score_classifier(x, std::move(trees), base, labels, transform);
    }
    if (!base.empty()) base.push_back(0);
  }
  const Expr scores = plus_base(count_votes(x, trees, Reduction::Sum), base);
  return {labels.of_best(scores), Value(transformed(scores, transform).cast(DType::F32))};
}

template <class Enum>
Enum coded(const Node& node, std::string_view name, Enum otherwise, Enum last) {
  const int64_t code = node.integer(name, static_cast<int64_t>(otherwise));
  if (code < 0 || code > static_cast<int64_t>(last)) {
    fail("attribute \"{}\" is {}, but must be from 0 to {}", name, code, static_cast<int>(last));
  }
  return static_cast<Enum>(code);
}

Value tree_ensemble(const Node& node, Builder& b) {
  const Expr scores = aggregated(samples_for_trees(node, b), trees_by_position(node),
                                 coded(node, "aggregate_function", Aggregate::Sum, Aggregate::Max));
  const auto transform = coded(node, "post_transform", PostTransform::None, PostTransform::Probit);
  return transformed(scores, transform).cast(node.input(0).dtype());
}

}  // namespace

Operators ml_tree_operators() {
  return {{"TreeEnsemble", 5, tree_ensemble},
          {"TreeEnsembleClassifier", 1, tree_ensemble_classifier},
          {"TreeEnsembleRegressor", 1, tree_ensemble_regressor}};
}

}  // namespace kiln::onnx
