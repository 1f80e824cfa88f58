#include "targets/cpu/quantized/quantized.h"

#include <algorithm>
#include <unordered_map>

#include "ops/constant.h"
#include "ops/quantize.h"
#include "passes/rewrite.h"
#include "passes/rules/match.h"
#include "targets/common/expand.h"
#include "targets/common/fusion.h"
#include "targets/common/integer_ops.h"

namespace kiln::cpu {
namespace {

// Small constants are left to expand(), where they fold, and large ones to weight-only products.
Value keep_whole(Node& node, Builder& b) {
  if (node.as<Dequantize>() && is_byte_code(node.input(0).dtype()) &&
      constant_of(node.input(0)) == nullptr) {
    return b.add(FromCodes{}, node.inputs());
  }
  if (!node.as<Quantize>() || !is_byte_code(node.output().dtype())) return {};
  const Value x = node.input(0);
  const Value steps =
      scalar_of(node.input(1)) == 1 ? x : rules::compute(b, Fn::Div, {x, node.input(1)});
  return b.add(ToCodes{.may_be_nan = true}, {steps, node.input(2)});
}

bool makes_codes_of_one_value(const Node& node) {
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
    if (!makes_codes_of_one_value(*place)) continue;
    for (const Value input : place->inputs()) {
      if (constant_of(input) != nullptr)
        nodes.splice(nodes.begin(), nodes, places.at(input.node()));
    }
    if (constant_of(place->input(0)) != nullptr) continue;
    nodes.splice(std::next(places.at(place->input(0).node())), nodes, place);
  }
}

// Whether `user` walks just the elements of its input `index`.
bool walks(const Node& user, size_t index) {
  return reads_in_step(user, index) && !user.as<FromCodes>() && usual_role(user) != Role::Lookup &&
         (user.as<Reduce>() || user.output().shape() == user.input(index).shape());
}

}  // namespace

void compute_on_codes(Graph& graph) {
  apply_rules(graph, {sink_dequantize, lift_quantize, multiply_codes, tabulate});
  quantize_early(graph);
  apply_rules(graph, {requantize_product, keep_whole});
}

void repeat_dequantizing(Graph& graph) {
  for (Node& user : graph.nodes()) {
    for (const auto& region : user.regions()) repeat_dequantizing(*region);
    for (size_t i = 0; i < user.inputs().size(); ++i) {
      Node* shared = user.input(i).node();
      if (shared == nullptr || !shared->as<FromCodes>() || !walks(user, i)) continue;
      const Node& own = graph.insert(&user, shared->op(), shared->inputs(), shared->origin());
      graph.set_input(user, i, own.output());
      if (shared->output().use_count() == 0) graph.erase(*shared);
    }
  }
}

Role role_with_codes(const Node& node) {
  if (node.as<IntegerProduct>()) return Role::Anchor;
  if (!is_pointwise_on_codes(node)) return usual_role(node);
  const Value result = node.output();
  if (!node.as<FromCodes>() || result.is_output() || result.use_count() != 1)
    return Role::Pointwise;
  const Node& user = *result.users()[0];
  const auto index = std::ranges::find(user.inputs(), result) - user.inputs().begin();
  return walks(user, index) ? Role::Prelude : Role::Pointwise;
}

}  // namespace kiln::cpu
