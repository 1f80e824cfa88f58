#include "passes/attention.h"

#include <cmath>

#include "ops/attention.h"
#include "ops/constant.h"
#include "ops/matmul.h"
#include "passes/rewrite.h"
#include "passes/rewrite_log.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

// The node that computes `x` with `fn`, if `x` has exactly that many uses.
const Node* made_with(Value x, Fn fn, size_t uses) {
  return x.node() != nullptr && rules::computes(*x.node(), fn) && x.use_count() == uses ? x.node()
                                                                                        : nullptr;
}

bool reduces_rows(Value result, Reduction reduction, Value x) {
  const auto* op = result.made_by<Reduce>();
  return op != nullptr && op->reduction == reduction && op->axes == Axes{x.rank() - 1} &&
         result.node()->input(0) == x && result.use_count() == 1;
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

struct Scores {
  const Node* product;
  double scale = 1;
  Value bias;
};

// A matmul, which may have been multiplied or divided by a number.
std::optional<Scores> scaled_product(Value x) {
  if (x.made_by<MatMul>()) return Scores{x.node()};
  for (const Fn fn : {Fn::Mul, Fn::Div}) {
    const auto scaled = x.node() != nullptr ? rules::with_constant(*x.node(), fn) : std::nullopt;
    if (!scaled || !scaled->operand.made_by<MatMul>() || scaled->operand.use_count() != 1) continue;
    const std::optional<double> factor = scalar_of(scaled->constant);
    if (!factor || !std::isnormal(*factor)) continue;
    return Scores{scaled->operand.node(), fn == Fn::Mul ? *factor : 1 / *factor};
  }
  return std::nullopt;
}

std::optional<Scores> scores_of(Value x) {
  const Node* sum = made_with(x, Fn::Add, 2);
  if (sum == nullptr) return scaled_product(x);
  for (const size_t side : {0, 1}) {
    std::optional<Scores> scores = scaled_product(sum->input(side));
    const Value bias = sum->input(1 - side);
    if (scores && sum->input(side).use_count() == 1 &&
        rules::spans(sum->input(side).shape(), bias.shape())) {
      scores->bias = bias;
      return scores;
    }
  }
  return std::nullopt;
}

void recognise(Graph& graph, Node& node, int64_t widest) {
  if (!node.as<MatMul>() || node.output().dtype() != DType::F32) return;
  const Value unguarded = without_nan_guard(node.input(0));
  const Value x = unguarded ? without_softmax(unguarded, 3) : without_softmax(node.input(0), 1);
  const std::optional<Scores> scores = x ? scores_of(x) : std::nullopt;
  if (!scores) return;

  Values inputs = {scores->product->input(0), scores->product->input(1), node.input(1)};
  for (const Dim& width : {inputs[0].shape().back(), inputs[2].shape().back()}) {
    if (!width.is_constant() || width.constant() < 1 || width.constant() > widest) return;
  }
  if (scores->bias) inputs.push_back(scores->bias);
  const Attention op{static_cast<float>(scores->scale), static_cast<bool>(unguarded)};
  if (op.infer(types_of(inputs))[0] != node.output().type()) return;
  Origin origin = scores->product->origin();
  merge_into(origin, x.users()[0]->origin());
  merge_into(origin, node.origin());
  const Value result = graph.insert(&node, op, inputs, origin).output();
  result.set_name(node.output().name());
  RewriteLog::add(node, result);
  graph.replace_uses(node.output(), result);
}

}  // namespace

void recognise_attention(Graph& graph, int64_t widest) {
  for (Node& node : graph.nodes()) {
    for (const auto& region : node.regions()) recognise_attention(*region, widest);
    if (RewriteLog::permits_more()) recognise(graph, node, widest);
  }
  remove_dead_nodes(graph);
}

}  // namespace kiln
