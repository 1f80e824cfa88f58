#include "compose/attention.h"

#include <cmath>

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value by_head(const Node& node, Builder& b, size_t index, std::string_view heads) {
  const Value x = node.input(index);
  if (x.rank() == 4) return x;
  if (x.rank() != 3) {
    fail("\"{}\" must have 3 or 4 axes, but has shape {}", node.input_name(index),
         to_string(x.shape()));
  }
  return split_heads(b, x, node.integer(heads));
}

AttentionCall common_call(const Node& node, Value query, Value key, Value value) {
  AttentionCall call{query, key, value};
  if (node.has("scale")) call.scale = node.real("scale");
  if (node.has("softmax_precision"))
    call.softmax_type = to_dtype(node.integer("softmax_precision"));
  return call;
}

// A mask that is too short hides the last keys.
Value padded_mask(Builder& b, Value mask, const Dim& keys) {
  const bool is_bool = mask.dtype() == DType::Bool;
  if (!is_bool) mask = as_real({b, mask});
  if (mask.rank() > 0 && !b.decide(at_least(mask.shape().back(), keys), true)) {
    const Shape none(mask.rank(), 0);
    Shape after = none;
    after.back() = keys - mask.shape().back();
    mask = b.pad(mask, none, after, b.scalar(mask.dtype(), is_bool ? 0 : -HUGE_VAL));
  }
  return mask;
}

int64_t window_size(const Node& node, std::string_view name) {
  const int64_t size = node.integer(name, -1);
  if (size < -1) fail("attribute \"{}\" is {}, but must be -1 or more", name, size);
  return size;
}

// The queries are the tokens that follow the past, or the last of those that are no padding.
void limit_keys(const Node& node, Builder& b, AttentionCall& call) {
  const Value query = call.query;
  Expr first(b, b.from_dim(node.has_input(4) ? node.input(4).dim(2) : 0));
  if (node.has_input(6)) {
    if (node.has_input(4)) fail("\"nonpad_kv_seqlen\" cannot be given together with a past");
    const Expr lengths(b, node.input(6));
    require_shape(b, "\"nonpad_kv_seqlen\"", lengths, {query.dim(0)});
    call.end_at(per_batch(lengths));
    first = lengths - query.dim(2);
  }
  const int64_t left = window_size(node, "left_window_size");
  const int64_t right = node.flag("is_causal") ? 0 : window_size(node, "right_window_size");
  if (left < 0 && right < 0) return;
  const Expr position = query_positions(first, query.dim(2));
  if (left >= 0) call.start_at(position - Dim(std::min(left, kMaxSize)));
  if (right >= 0) call.end_at(position + Dim(std::min(right, kMaxSize) + 1));
}

Values attention(const Node& node, Builder& b) {
  const Value query = by_head(node, b, 0, "q_num_heads");
  Value key = by_head(node, b, 1, "kv_num_heads");
  Value value = by_head(node, b, 2, "kv_num_heads");
  if (node.has_input(4) || node.has_input(5)) {
    key = b.concat({node.input(4), key}, 2);
    value = b.concat({node.input(5), value}, 2);
  }
  AttentionCall call = common_call(node, query, key, value);
  call.softcap = node.real("softcap", 0);
  if (node.has_input(3)) call.edits = {{padded_mask(b, node.input(3), key.dim(2))}};
  limit_keys(node, b, call);
  if (node.has_input(3) || node.has_input(6) || node.has("left_window_size")) {
    call.zeroes = Attention::Zeroes::FullyMasked;
  }

  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) {
    fail("attribute \"qk_matmul_output_mode\" is {}, but must be from 0 to 3", stage);
  }
  const auto like_query = [&](Value y) {
    return node.input(0).rank() == 3 ? merge_heads(b, y) : y;
  };
  if (!node.has_output(3)) return {like_query(attend(b, call)), key, value};
  const AttentionStages result = attend_in_stages(b, call);
  const Values stages = {result.products, result.capped, result.scores, result.weights};
  return {like_query(result.output), key, value, b.cast(stages[stage], query.dtype())};
}

// The subgraph in attribute `name`, if there is one, as a function that keeps its argument's type.
std::function<Value(Value)> editor(const Node& node, Builder& b, std::string_view name) {
  if (!node.has(name)) return {};
  return [&node, &b, name](Value x) {
    const Items results = node.lower(name, b, {x});
    if (results.size() != 1) fail("\"{}\" has {} outputs, but must have 1", name, results.size());
    require_shape(b, format("the output of \"{}\"", name), results[0].tensor(), x.shape());
    return b.cast(results[0].tensor(), x.dtype());
  };
}

Value flex_attention(const Node& node, Builder& b) {
  AttentionCall call = common_call(node, node.input(0), node.input(1), node.input(2));
  call.edit_scores = editor(node, b, "score_mod");
  call.edit_weights = editor(node, b, "prob_mod");
  return attend(b, call);
}

Value rotary_embedding(const Node& node, Builder& b) {
  const Value x = by_head(node, b, 0, "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Dim angles = floor_div(given == 0 ? x.dim(3) : given, 2);
  const auto table = [&](size_t index) {
    const Value rows =
        node.has_input(3) ? take(b, node.input(index), node.input(3), 0) : node.input(index);
    const Dim batch = rows.rank() == 3 ? rows.dim(0) : x.dim(0);
    require_shape(b, format("the table from \"{}\"", node.input_name(index)), rows,
                  {batch, x.dim(2), angles});
    return unsqueeze(b, rows, {1});
  };
  const Value cosines = table(1);
  const Pairing pairing = node.flag("interleaved") ? Pairing::Neighbours : Pairing::Halves;
  const Value y = rotate_pairs(b, x, cosines, table(2), pairing);
  return node.input(0).rank() == 3 ? merge_heads(b, y) : y;
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", 23, attention},
      {"RotaryEmbedding", 23, rotary_embedding},
  };
}

Operators preview_operators() { return {{"FlexAttention", 1, flex_attention}}; }

}  // namespace kiln::onnx
