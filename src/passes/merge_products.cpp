#include "passes/merge_products.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/format.h"
#include "ir/deferred.h"
#include "ops/block_matmul.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/weight_only_matmul.h"
#include "passes/rewrite.h"
#include "passes/rewrite_log.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

struct Projection {
  Node* product;
  Value result;
  std::optional<Tensor> bias;

  int64_t columns() const { return result.shape().back().constant(); }
  const Tensor& operand(size_t index) const { return *constant_of(product->input(index)); }
};

// Each part of the whole must start where vectors, or groups of columns, can.
bool can_join(const Node& node) {
  const bool is_product =
      node.as<MatMul>() || node.as<WeightOnlyMatMul>() || node.as<BlockMatMul>();
  if (!is_product || !std::all_of(node.inputs().begin() + 1, node.inputs().end(), constant_of))
    return false;
  const int64_t columns = node.output().shape().back().constant();
  if (node.as<BlockMatMul>()) return columns % BlockMatMul::kGroup == 0;
  const Tensor& weights = *constant_of(node.input(1));
  return columns > 0 && columns % 8 == 0 &&
         weights.count() == weights.sizes().rbegin()[1] * columns;
}

// The Mul of two tensors that `x` first meets, directly or through its activation.
const Node* gate_of(Value x) {
  constexpr size_t kLongestActivation = 16;
  Values derived{x};
  for (size_t i = 0; i < derived.size() && derived.size() < kLongestActivation; ++i) {
    for (const Node* user : derived[i].users()) {
      if (!rules::is_elementwise(*user) || std::ranges::count(derived, user->output()) > 0)
        continue;
      derived.push_back(user->output());
    }
  }
  const auto is_foreign = [&](Value y) {
    return std::ranges::count(derived, y) == 0 && constant_of(y) == nullptr;
  };
  const auto found = std::ranges::find_if(derived.begin() + 1, derived.end(), [&](Value y) {
    return std::ranges::any_of(y.node()->inputs(), is_foreign);
  });
  return found != derived.end() && rules::computes(*found->node(), Fn::Mul) ? found->node()
                                                                            : nullptr;
}

std::optional<Projection> as_projection(Node& node) {
  if (!can_join(node)) return std::nullopt;
  Projection found{&node, node.output()};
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
  return found.result.is_output() ? std::nullopt : std::optional(found);
}

// Projections of one input can be joined if they agree in these.
struct Family {
  const Node* gate;    // or null, for the heads of attention
  std::string format;  // of the weights

  friend auto operator<=>(const Family&, const Family&) = default;
};

std::string format_of(const Projection& projection) {
  const Node& node = *projection.product;
  const auto* in_blocks = node.as<BlockMatMul>();
  std::string text =
      format("{} {}", node.op().name(),
             in_blocks != nullptr ? format("{} {}", in_blocks->bits, in_blocks->block)
                                  : node.op().attributes());
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Tensor& operand = projection.operand(i);
    text += format(" {} {}", name(operand.dtype()), operand.count() == 1 ? identity(operand) : "");
  }
  return text;
}

std::optional<Family> family_of(const Projection& projection) {
  const auto rearranges = [](const Node* user) {
    return user->as<Reshape>() || user->as<Transpose>();
  };
  if (std::ranges::all_of(projection.result.users(), rearranges))
    return Family{nullptr, format_of(projection)};
  const Node* gate = gate_of(projection.result);
  return gate != nullptr ? std::optional(Family{gate, format_of(projection)}) : std::nullopt;
}

Value side_by_side(Builder& b, const Tensors& parts) {
  return b.constant(folded(Concat{parts[0].rank() - 1}, parts));
}

Value joined_product(Builder& b, const std::vector<Projection>& projections) {
  const Node& first = *projections[0].product;
  const auto* in_blocks = first.as<BlockMatMul>();
  Values inputs = first.inputs();
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (element_count(inputs[i].shape()) == 1) continue;  // a zero point that all have
    Tensors parts;
    for (const Projection& projection : projections) parts.push_back(projection.operand(i));
    inputs[i] =
        in_blocks != nullptr ? b.constant(folded(Concat{0}, parts)) : side_by_side(b, parts);
  }
  if (in_blocks == nullptr) return b.add(first.op(), inputs);
  BlockMatMul op = *in_blocks;
  op.columns = inputs[BlockMatMul::kWeights].dim(0).constant() * BlockMatMul::kGroup;
  return b.add(op, inputs);
}

void merge(Graph& graph, const std::vector<Projection>& projections) {
  Node& first = *projections[0].product;
  const int axis = first.output().rank() - 1;
  Origin origin;
  Tensors biases;
  for (const Projection& projection : projections) {
    merge_into(origin, projection.product->origin());
    Sizes sizes(axis + 1, 1);
    sizes.back() = projection.columns();
    biases.push_back(projection.bias.value_or(
        Tensor::from_doubles(first.output().dtype(), sizes, std::vector(sizes.back(), -0.0))));
  }
  Builder b(graph, first);
  b.set_origin(origin);
  Value whole = joined_product(b, projections);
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
  std::unordered_map<Value, std::map<Family, size_t>> numbers;  // by input
  for (Node& node : graph.nodes()) {
    for (const auto& region : node.regions()) merge_products(*region);
    std::optional<Projection> projection = as_projection(node);
    const std::optional<Family> family = projection ? family_of(*projection) : std::nullopt;
    if (!projection || !family) continue;
    const auto [entry, is_new] = numbers[node.input(0)].try_emplace(*family, families.size());
    if (is_new) families.emplace_back();
    families[entry->second].push_back(std::move(*projection));
  }
  for (const std::vector<Projection>& family : families) {
    if (family.size() > 1 && RewriteLog::permits_more()) merge(graph, family);
  }
  remove_dead_nodes(graph);
}

}  // namespace kiln
