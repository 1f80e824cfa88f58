#include "passes/block_products.h"

#include <cmath>

#include "compose/block_weights.h"
#include "ops/constant.h"
#include "passes/rewrite.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

using rules::made_with;

// The epsilon, if `factor` is 1 / sqrt(mean(x * x) + epsilon) over the last axis.
std::optional<double> epsilon_of(Value factor, Value x) {
  const Node* inverse = made_with(factor, Fn::Div, 1);
  if (inverse == nullptr || scalar_of(inverse->input(0)) != 1) return std::nullopt;
  const Node* root = made_with(inverse->input(1), Fn::Sqrt, 1);
  const auto shifted =
      root != nullptr ? rules::sole_use_with_constant(root->input(0), Fn::Add) : std::nullopt;
  const std::optional<rules::Scaled> mean =
      shifted ? rules::as_scaled(shifted->operand) : std::nullopt;
  if (!shifted || !mean || !rules::reduces_rows(mean->operand, Reduction::Sum)) return std::nullopt;
  const Node* square = made_with(mean->operand.node()->input(0), Fn::Mul, 1);
  const bool is_mean =
      std::abs(mean->factor * static_cast<double>(x.shape().back().constant()) - 1) < 1e-7;
  return is_mean && square != nullptr && square->inputs() == Values{x, x}
             ? scalar_of(shifted->constant)
             : std::nullopt;
}

Value absorb_norm(Node& node, Builder& b) {
  const auto* given = node.as<BlockMatMul>();
  if (given == nullptr || given->epsilon) return {};
  const auto weighted = rules::sole_use_with_constant(node.input(0), Fn::Mul);
  const Node* product = weighted ? made_with(weighted->operand, Fn::Mul, 1) : nullptr;
  if (!weighted || product == nullptr) return {};
  const Value x = product->input(0);
  const Dim& depth = node.input(0).shape().back();
  const Shape& norm_weights = weighted->constant.shape();
  if (x.shape() != node.input(0).shape() || norm_weights.back() != depth ||
      element_count(norm_weights) != depth)
    return {};
  BlockMatMul op = *given;
  op.epsilon = epsilon_of(product->input(1), x);
  if (!op.epsilon) return {};
  Values inputs = node.inputs();
  inputs[0] = x;
  inputs.push_back(rules::reshaped(b, weighted->constant, {depth}));
  return b.add(op, inputs);
}

Value spell_out_rounding(Node& node, Builder& b) {
  const auto* given = node.as<BlockMatMul>();
  if (given == nullptr || !given->rounds_rows) return {};
  BlockMatMul op = *given;
  op.rounds_rows = false;
  Values inputs = node.inputs();
  inputs[0] = rounded_in_blocks({b, inputs[0]}, op.block, inputs[BlockMatMul::kScales].dim(1));
  return b.add(op, inputs);
}

void apply_to_products(Graph& graph, const Rule& rule) {
  if (contains(graph, [](const Node& node) { return node.as<BlockMatMul>() != nullptr; }))
    apply_rules(graph, {rule});
}

}  // namespace

void absorb_norms(Graph& graph) { apply_to_products(graph, absorb_norm); }
void round_rows_first(Graph& graph) { apply_to_products(graph, spell_out_rounding); }

}  // namespace kiln
