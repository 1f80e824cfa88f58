#include "passes/attention/attention.h"

#include <cmath>

#include "compose/attention.h"
#include "ops/constant.h"
#include "ops/movement.h"
#include "passes/rewrite.h"
#include "passes/rules/match.h"
#include "passes/rules/rules.h"

namespace kiln {
namespace {

// `x` without the numbers that multiply it, which go into `scale`. A very large or small one may
// keep the products in range, and stays.
Value without_factors(Builder& b, Value x, double& scale) {
  const Node* node = x.node();
  if (node == nullptr) return x;
  if (node->as<Transpose>() || node->as<Reshape>() || node->as<Broadcast>()) {
    const Value inner = without_factors(b, node->input(0), scale);
    return inner == node->input(0) ? x : b.add(node->op(), {inner});
  }
  const std::optional<rules::Scaled> scaled = rules::as_scaled(x);
  if (!scaled || std::abs(std::log2(std::abs(scaled->factor))) > 10) return x;
  scale *= scaled->factor;
  return scaled->operand;
}

// Of [batch, heads, tokens, width], the [batch, fewer heads, 1, tokens, width] that it repeats.
Value before_repeating(Value x) {
  const Value repeated = x.made_by<Reshape>() != nullptr ? x.node()->input(0) : x;
  if (repeated.made_by<Broadcast>() == nullptr) return {};
  const Value source = repeated.node()->input(0);
  const Shape& shape = x.shape();
  if (source.shape() == Shape{shape[0], 1, shape[2], shape[3]}) return source;
  const bool is_repeat =
      source.rank() == 5 &&
      source.shape() == Shape{shape[0], repeated.dim(1), 1, shape[2], shape[3]} &&
      repeated.shape() == Shape{shape[0], source.dim(1), repeated.dim(2), shape[2], shape[3]};
  return is_repeat ? source : Value();
}

bool has_kernel(const Node& attention, int64_t widest) {
  const auto fits = [&](size_t operand) {
    const Dim& width = attention.input(operand).dim(3);
    return width.is_constant() && width.constant() >= 1 && width.constant() <= widest;
  };
  const Dim group = floor_div(attention.input(Attention::kQueries).dim(1),
                              attention.input(Attention::kKeys).dim(1));
  return fits(Attention::kKeys) && fits(Attention::kValues) && group.is_constant() && group != 0;
}

}  // namespace

Value absorb_scales(Node& node, Builder& b) {
  if (node.as<Attention>() == nullptr) return {};
  AttentionCall call = call_of(node);
  double scale = node.as<Attention>()->scale;
  call.query = without_factors(b, call.query, scale);
  call.key = without_factors(b, call.key, scale);
  call.scale = scale;
  const bool is_same =
      call.query == node.input(Attention::kQueries) && call.key == node.input(Attention::kKeys);
  return is_same ? Value() : add_attention(b, call);
}

Value share_heads(Node& node, Builder& b) {
  if (node.as<Attention>() == nullptr) return {};
  AttentionCall call = call_of(node);
  const Value key = before_repeating(call.key);
  const Value value = before_repeating(call.value);
  if (!key || !value || key.dim(1) != value.dim(1)) return {};
  const auto shared = [&](Value source, Value x) {
    return rules::reshaped(b, source, {x.dim(0), source.dim(1), x.dim(2), x.dim(3)});
  };
  call.key = shared(key, call.key);
  call.value = shared(value, call.value);
  return add_attention(b, call);
}

void fuse_attention(Graph& graph, int64_t widest) {
  const auto spell_out = [widest](Node& node, Builder& b) {
    if (node.as<Attention>() == nullptr || has_kernel(node, widest)) return Value();
    return attend_in_stages(b, call_of(node)).output;
  };
  if (!contains(graph, [](const Node& node) {
        return node.as<Attention>() || rules::computes(node, Fn::Exp);
      }))
    return;
  Rules all = rules::shapes();
  all.insert(all.end(), {recognise_attention, absorb_scales, share_heads, simplify_masks});
  apply_rules(graph, all);
  apply_rules(graph, {spell_out});
}

}  // namespace kiln
