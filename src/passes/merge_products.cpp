#include "passes/merge_products.h"

#include <algorithm>
#include <unordered_map>

#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/rewrite.h"
#include "passes/rewrite_log.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

struct Projection {
  Node* product;
  Value result;
  Tensor weights;
  std::optional<Tensor> bias;

  int64_t columns() const { return weights.sizes().back(); }
};

std::optional<Projection> as_projection(Node& node) {
  const Tensor* weights = node.as<MatMul>() ? constant_of(node.input(1)) : nullptr;
  if (weights == nullptr) return std::nullopt;
  Projection found{&node, node.output(), *weights};
  // Each part of the whole must start where vectors can.
  if (found.columns() % 8 != 0 ||
      weights->count() != weights->sizes().rbegin()[1] * found.columns()) {
    return std::nullopt;
  }
  if (found.result.users().size() == 1 && !found.result.is_output()) {
    const Node& user = *found.result.users()[0];
    const auto sum = rules::with_constant(user, Fn::Add);
    const Tensor* bias = sum ? constant_of(sum->constant) : nullptr;
    if (bias != nullptr && bias->count() == found.columns() &&
        bias->sizes().back() == found.columns()) {
      found.bias = *bias;
      found.result = user.output();
    }
  }
  const auto rearranges = [](const Node* user) {
    return user->as<Reshape>() || user->as<Transpose>();
  };
  if (found.result.is_output() || !std::ranges::all_of(found.result.users(), rearranges))
    return std::nullopt;
  return found;
}

Value side_by_side(Builder& b, const Tensors& parts) {
  return b.constant(folded(Concat{parts[0].rank() - 1}, parts));
}

void merge(Graph& graph, const std::vector<Projection>& projections) {
  Node& first = *projections[0].product;
  const int axis = first.output().rank() - 1;
  Origin origin;
  Tensors weights;
  Tensors biases;
  for (const Projection& projection : projections) {
    merge_into(origin, projection.product->origin());
    weights.push_back(projection.weights);
    Sizes sizes(axis + 1, 1);
    sizes.back() = projection.columns();
    biases.push_back(projection.bias.value_or(
        Tensor::from_doubles(first.output().dtype(), sizes, std::vector(sizes.back(), -0.0))));
  }
  Builder b(graph, first);
  b.set_origin(origin);
  Value whole = b.add(MatMul{}, {first.input(0), side_by_side(b, weights)});
  if (std::ranges::any_of(projections, [](const Projection& p) { return p.bias.has_value(); })) {
    whole = rules::compute(b, Fn::Add, {whole, side_by_side(b, biases)});
  }
  RewriteLog::add(first, whole);
  int64_t start = 0;
  for (const Projection& projection : projections) {
    graph.replace_uses(projection.result, b.slice(whole, axis, start, projection.columns()));
    start += projection.columns();
  }
}

}  // namespace

void merge_products(Graph& graph) {
  std::vector<std::vector<Projection>> families;
  std::unordered_map<Value, size_t> family_of;  // by input
  for (Node& node : graph.nodes()) {
    for (const auto& region : node.regions()) merge_products(*region);
    if (std::optional<Projection> projection = as_projection(node)) {
      const auto [entry, is_new] = family_of.try_emplace(node.input(0), families.size());
      if (is_new) families.emplace_back();
      families[entry->second].push_back(std::move(*projection));
    }
  }
  for (const std::vector<Projection>& family : families) {
    if (family.size() > 1 && RewriteLog::permits_more()) merge(graph, family);
  }
  remove_dead_nodes(graph);
}

}  // namespace kiln
