// Finds attention in the products and the softmax that exporters write.
#include <algorithm>
#include <cmath>
#include <utility>

#include "compose/attention.h"
#include "ops/constant.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/attention/attention.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

using rules::made_with;

bool reduces_rows(Value result, Reduction reduction, Value x) {
  return rules::reduces_rows(result, reduction) && result.node()->input(0) == x;
}

// x, of select(x == x, x, 0).
Value without_nan_guard(Value guarded) {
  const Node* select = made_with(guarded, Fn::Select, 1);
  if (select == nullptr || rules::uniform_value(select->input(2)) != 0) return {};
  const Value x = select->input(1);
  const Node* test = made_with(select->input(0), Fn::Equal, 1);
  return test != nullptr && test->inputs() == Values{x, x} && x.shape() == guarded.shape()
             ? x
             : Value();
}

// e, of e * (1 / sum(e)) or e / sum(e).
Value without_normalisation(Value weights, size_t uses) {
  if (const Node* quotient = made_with(weights, Fn::Div, uses)) {
    const Value e = quotient->input(0);
    return reduces_rows(quotient->input(1), Reduction::Sum, e) ? e : Value();
  }
  const Node* product = made_with(weights, Fn::Mul, uses);
  const Node* inverse = product != nullptr ? made_with(product->input(1), Fn::Div, 1) : nullptr;
  if (inverse == nullptr || scalar_of(inverse->input(0)) != 1) return {};
  const Value e = product->input(0);
  return reduces_rows(inverse->input(1), Reduction::Sum, e) ? e : Value();
}

// x, of a softmax of x over its last axis.
Value without_softmax(Value weights, size_t uses) {
  const Value e = without_normalisation(weights, uses);
  const Node* power = e ? made_with(e, Fn::Exp, 2) : nullptr;
  const Node* shifted = power != nullptr ? made_with(power->input(0), Fn::Sub, 1) : nullptr;
  if (shifted == nullptr) return {};
  const Value x = shifted->input(0);
  return x.use_count() == 2 && reduces_rows(shifted->input(1), Reduction::Max, x) ? x : Value();
}

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }
Shape matrix_of(const Shape& shape) { return {shape.end() - 2, shape.end()}; }

// Exporters join the batch and the heads for a product, and part them again for a mask.
Value before_regrouping(Value x) {
  if (x.made_by<Reshape>() == nullptr) return x;
  const Value source = x.node()->input(0);
  const bool keeps_matrices =
      source.rank() >= 2 && matrix_of(source.shape()) == matrix_of(x.shape());
  return keeps_matrices && source.use_count() == 1 ? source : x;
}

struct Edit : ScoreEdit {
  bool is_inverted = false;  // the mask is true where it hides
};

// What is done to a product of queries and keys before the softmax.
struct Scores {
  const Node* product;
  double scale = 1;
  double softcap = 0;
  std::vector<Edit> edits;
  std::optional<Shape> edited_batch;  // the scores' batch axes, where an edit varies by those
};

// Exporters take fewer from the product to the softmax. The limit keeps the pass linear.
constexpr int kMaxSteps = 10;

std::optional<Scores> scores_of(Value x, int steps);

// `x`, if nothing else reads it.
std::optional<Scores> earlier_scores(Value x, int steps) {
  return x.use_count() == 1 && steps < kMaxSteps ? scores_of(x, steps + 1) : std::nullopt;
}

std::optional<Scores> with_edit(Value result, Value x, const Edit& edit, int steps) {
  if (!rules::spans(x.shape(), edit.operand.shape())) return std::nullopt;
  std::optional<Scores> scores = earlier_scores(x, steps);
  if (!scores) return std::nullopt;
  if (element_count(batch_of(edit.operand.shape())) != 1) {
    const Shape batch = batch_of(result.shape());
    if (std::exchange(scores->edited_batch, batch).value_or(batch) != batch) return std::nullopt;
  }
  scores->edits.push_back(edit);
  return scores;
}

// cap * tanh(x), of which `tanh` is the second factor.
std::optional<Scores> capped_scores(const Node& tanh, double cap, int steps) {
  std::optional<Scores> scores = earlier_scores(tanh.input(0), steps);
  if (!scores || !scores->edits.empty() || scores->softcap > 0 || cap < 0) return std::nullopt;
  scores->scale *= cap;
  scores->softcap = cap;
  return scores;
}

std::optional<Scores> scaled_scores(const rules::Scaled& scaled, int steps) {
  if (const Node* tanh = made_with(scaled.operand, Fn::Tanh, 1)) {
    return capped_scores(*tanh, scaled.factor, steps);
  }
  std::optional<Scores> scores = earlier_scores(scaled.operand, steps);
  if (!scores || !scores->edits.empty() || scores->softcap > 0) return std::nullopt;
  scores->scale *= scaled.factor;
  return scores;
}

// A fill is minus infinity, or a large negative number.
std::optional<Scores> selected_scores(const Node& select, int steps) {
  for (const size_t side : {1, 2}) {
    const Value other = select.input(3 - side);
    const std::optional<double> fill = rules::uniform_value(other);
    if (!fill || !(*fill < 0) || !rules::spans(select.input(side).shape(), other.shape())) continue;
    const Edit edit{{select.input(0), static_cast<float>(*fill)}, side == 2};
    return with_edit(select.output(), select.input(side), edit, steps);
  }
  return std::nullopt;
}

std::optional<Scores> scores_of(Value x, int steps) {
  const Node* node = before_regrouping(x).node();
  if (node == nullptr) return std::nullopt;
  x = node->output();
  if (node->as<MatMul>()) return Scores{node};
  if (const std::optional<rules::Scaled> scaled = rules::as_scaled(x))
    return scaled_scores(*scaled, steps);
  if (rules::computes(*node, Fn::Select)) return selected_scores(*node, steps);
  if (!rules::computes(*node, Fn::Add)) return std::nullopt;
  if (auto scores = with_edit(x, node->input(0), {{node->input(1)}}, steps)) return scores;
  return with_edit(x, node->input(1), {{node->input(0)}}, steps);
}

// Gives operands the four axes of an Attention, from the batch axes that the scores have.
class Heads {
 public:
  explicit Heads(Shape batch) : batch_(std::move(batch)) {}

  // `own` are the batch axes of the result that `x` is an operand of.
  std::optional<Shape> shape_of(Value x, const Shape& own) const {
    Shape batch = batch_of(x.shape());
    if (element_count(batch) == 1) return joined({1, 1}, matrix_of(x.shape()));
    if (own != batch_) {
      if (batch != own) return std::nullopt;
      batch = batch_;
    }
    if (batch.size() < 2) return joined({element_count(batch), 1}, matrix_of(x.shape()));
    // Axes that become one must broadcast together.
    const Shape outer(batch.begin(), batch.end() - 1);
    if (outer.size() > 1 && element_count(outer) != 1 &&
        !std::equal(outer.begin(), outer.end(), batch_.begin())) {
      return std::nullopt;
    }
    return joined({element_count(outer), batch.back()}, matrix_of(x.shape()));
  }

 private:
  Shape batch_;
};

// The queries, keys and values get one batch, and the last two as many heads as each other.
void broadcast_heads(Builder& b, AttentionCall& call) {
  const auto stretch = [&](Value& x, Value other, int axis) {
    if (x.dim(axis) != 1 || other.dim(axis) == 1) return;
    Shape shape = x.shape();
    shape[axis] = other.dim(axis);
    x = b.add(Broadcast{shape}, {x});
  };
  for (const int axis : {0, 1}) {
    stretch(call.key, call.value, axis);
    stretch(call.value, call.key, axis);
    stretch(call.query, call.key, axis);
  }
  stretch(call.key, call.query, 0);
  stretch(call.value, call.query, 0);
}

}  // namespace

Value recognise_attention(Node& node, Builder& b) {
  if (node.as<MatMul>() == nullptr || node.output().dtype() != DType::F32) return {};
  const Value weights =
      node.input(0).use_count() == 1 ? before_regrouping(node.input(0)) : node.input(0);
  const Value unguarded = without_nan_guard(weights);
  const Value x = unguarded ? without_softmax(unguarded, 3) : without_softmax(weights, 1);
  const std::optional<Scores> scores = x ? scores_of(x, 0) : std::nullopt;
  if (!scores || !std::isnormal(static_cast<float>(scores->scale))) return {};

  const Shape first_batch = batch_of(scores->product->output().shape());
  const Shape last_batch = batch_of(node.output().shape());
  const Shape batch = scores->edited_batch.value_or(first_batch);
  // Unless the scores are regrouped, the values may broadcast against them.
  const bool is_regrouped = batch_of(node.input(0).shape()) != batch;
  if (is_regrouped && batch_of(node.input(0).shape()) != last_batch) return {};
  if (batch.size() > 2 && !is_regrouped && last_batch != batch) return {};
  std::vector<std::pair<Value, Shape>> operands{{scores->product->input(0), first_batch},
                                                {scores->product->input(1), first_batch},
                                                {node.input(1), is_regrouped ? last_batch : batch}};
  for (const ScoreEdit& edit : scores->edits) operands.emplace_back(edit.operand, batch);
  const Heads heads(batch);
  const auto fits = [&](const auto& operand) {
    return heads.shape_of(operand.first, operand.second).has_value();
  };
  if (!std::ranges::all_of(operands, fits)) return {};

  Values inputs;
  for (const auto& [operand, own] : operands)
    inputs.push_back(rules::reshaped(b, operand, heads.shape_of(operand, own).value()));
  AttentionCall call{inputs[0], b.transpose(inputs[1], {0, 1, 3, 2}), inputs[2], scores->scale,
                     scores->softcap};
  for (size_t i = 0; i < scores->edits.size(); ++i) {
    const Value operand = inputs[Attention::kFirstEdit + i];
    call.edits.push_back(
        {scores->edits[i].is_inverted ? rules::compute(b, Fn::Not, {operand}) : operand,
         scores->edits[i].fill});
  }
  if (unguarded) call.zeroes = Attention::Zeroes::All;
  broadcast_heads(b, call);
  return rules::reshaped(b, add_attention(b, call), node.output().shape());
}

}  // namespace kiln
