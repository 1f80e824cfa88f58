#include "passes/quantized/quantized.h"

#include <algorithm>
#include <unordered_map>

#include "ops/constant.h"
#include "ops/integer_ops.h"
#include "ops/quantize.h"
#include "passes/rewrite.h"
#include "passes/roles.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

// Small constants are left to expand_to_kernels(), where they fold, and large ones to weight-only
// products.
Value keep_whole(Node& node, Builder& b) {
  if (node.as<Dequantize>() && is_byte(node.input(0).dtype()) &&
      constant_of(node.input(0)) == nullptr) {
    return b.add(DequantizeBytes{}, node.inputs());
  }
  if (!node.as<Quantize>() || !is_byte(node.output().dtype())) return {};
  const Value x = node.input(0);
  const Value steps =
      scalar_of(node.input(1)) == 1 ? x : rules::compute(b, Fn::Div, {x, node.input(1)});
  return b.add(QuantizeSteps{.may_be_nan = true}, {steps, node.input(2)});
}

bool quantizes_one_value(const Node& node) {
  return (node.as<Quantize>() || node.as<Table>()) && node.input(0).node() != nullptr &&
         std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                     [](Value parameter) { return scalar_of(parameter).has_value(); });
}

// Moves each such node up to the one that makes its input, whose kernel it can then join.
void quantize_early(Graph& graph) {
  std::list<Node>& nodes = graph.nodes();
  std::unordered_map<const Node*, std::list<Node>::iterator> places;
  for (auto next = nodes.begin(); next != nodes.end();) {
    const auto place = next++;
    places[&*place] = place;
    for (const auto& region : place->regions()) quantize_early(*region);
    if (!quantizes_one_value(*place)) continue;
    for (const Value input : place->inputs()) {
      if (constant_of(input) != nullptr)
        nodes.splice(nodes.begin(), nodes, places.at(input.node()));
    }
    if (constant_of(place->input(0)) != nullptr) continue;
    nodes.splice(std::next(places.at(place->input(0).node())), nodes, place);
  }
}

}  // namespace

void compute_in_int8(Graph& graph) {
  apply_rules(graph, {sink_dequantize, lift_quantize, multiply_in_integers, tabulate});
  quantize_early(graph);
  apply_rules(graph, {requantize_product, keep_whole});
  keep_weights_quantized(graph);
}

void repeat_dequantizing(Graph& graph) {
  for (Node& user : graph.nodes()) {
    for (const auto& region : user.regions()) repeat_dequantizing(*region);
    for (size_t i = 0; i < user.inputs().size(); ++i) {
      Node* shared = user.input(i).node();
      if (shared == nullptr || !shared->as<DequantizeBytes>() || !visits_once(user, i)) continue;
      const Node& own = graph.insert(&user, shared->op(), shared->inputs(), shared->origin());
      graph.set_input(user, i, own.output());
      if (shared->output().use_count() == 0) graph.erase(*shared);
    }
  }
}

}  // namespace kiln
