#include "passes/direct_sums.h"

#include <algorithm>
#include <unordered_set>

#include "ops/control.h"
#include "ops/matmul.h"
#include "passes/rules/match.h"
#include "passes/rules/rounding.h"

namespace kiln {
namespace {

void make_direct(Graph& graph, Node& node) {
  Conv conv = *node.as<Conv>();
  conv.is_direct = true;
  const Value direct = graph.insert(&node, conv, node.inputs(), node.origin()).output();
  direct.set_name(node.output().name());
  graph.replace_uses(node.output(), direct);
  graph.erase(node);
}

// Walks from the outputs up, and tells whether a parameter is compared.
bool mark(Graph& graph, bool outputs_are_compared) {
  std::unordered_set<Value> compared;
  if (outputs_are_compared) compared.insert(graph.outputs().begin(), graph.outputs().end());
  const auto has_compared = [&](const Values& values) {
    return std::ranges::any_of(values, [&](Value x) { return compared.contains(x); });
  };
  rules::Nodes convolutions;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool is_compared = has_compared(node->outputs());
    if (is_compared && node->as<Conv>() != nullptr) convolutions.push_back(&*node);
    if (node->as<Conv>() != nullptr || node->as<MatMul>() != nullptr) continue;
    bool compares = node->regions().empty() && (is_compared || rules::is_step(*node));
    for (const auto& region : node->regions()) {
      // The next iteration of a loop may compare what this one returns.
      compares |= mark(*region, is_compared || node->as<Loop>() != nullptr);
    }
    for (const Value input : node->inputs()) {
      if (compares && is_float(input.dtype())) compared.insert(input);
    }
  }
  for (Node* node : convolutions) make_direct(graph, *node);
  return has_compared(graph.parameters());
}

}  // namespace

void keep_compared_sums_direct(Graph& graph) { mark(graph, /*outputs_are_compared=*/false); }

}  // namespace kiln
