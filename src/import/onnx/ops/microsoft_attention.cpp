// ONNX Runtime's attention operators.
#include "compose/attention.h"
#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/shapes.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/ops/quantized_operands.h"
#include "import/onnx/registry.h"
#include "ops/assert.h"
#include "ops/update_cache.h"

namespace kiln::onnx {
namespace {

struct Heads {
  Value query;
  Value key;
  Value value;
};

void refuse_if(bool is_used, std::string_view feature) {
  if (is_used) fail("{} is not supported; export the model without it", feature);
}

void check_rank(const Node& node, size_t index, int rank) {
  const Value x = node.input(index);
  if (x.rank() != rank) {
    fail("\"{}\" must have {} axes, but has shape {}", node.input_name(index), rank,
         to_string(x.shape()));
  }
}

AttentionCall scaled(const Node& node, const Heads& heads) {
  AttentionCall call{heads.query, heads.key, heads.value};
  if (node.real("scale", 0) != 0) call.scale = node.real("scale");
  return call;
}

Value part_of(Builder& b, Value x, int axis, int64_t index) {
  return squeeze(b, b.slice(x, axis, index, 1), {axis});
}

// A vector holds where each batch entry ends, and may go on with where each starts.
Expr unpadded_keys(const Expr& mask, const Dim& batch, const Dim& keys) {
  Builder& b = mask.builder();
  if (mask.rank() == 2) return Expr(b, unsqueeze(b, mask, {1, 2})) > 0;
  if (mask.rank() == 3) return Expr(b, unsqueeze(b, mask, {1})) > 0;
  if (mask.rank() != 1)
    fail("the mask must have 1, 2 or 3 axes, but has shape {}", to_string(mask.shape()));
  const Dim& size = mask.dim(0);
  b.require(either(either(equal(size, batch), equal(size, 2 * batch)), equal(size, 3 * batch + 2)),
            "a mask of {} positions does not fit a batch of {}", {size, batch});
  const auto before = [&](const Dim& part) {
    const Expr bounds = per_batch({b, b.slice(mask, 0, part * batch, batch)});
    return positions(b, keys, 3, 4) < bounds;
  };
  const Expr before_end = before(0);
  if (b.decide(equal(size, batch), true) || !b.decide(equal(size, 2 * batch), true))
    return before_end;
  return before_end & !before(1);
}

// Either may be null.
struct Masks {
  Value padding;
  Value bias;
};

// What Attention and MultiHeadAttention share. The keys begin with `past` older ones.
AttentionCall padded_call(const Node& node, Builder& b, const Heads& heads, const Dim& past,
                          const Masks& masks) {
  AttentionCall call = scaled(node, heads);
  if (masks.bias) call.edits.push_back({masks.bias});
  if (masks.padding) {
    const Expr seen = unpadded_keys({b, masks.padding}, heads.query.dim(0), heads.key.dim(2));
    call.edits.push_back(
        {select(seen, 0, b.scalar(DType::F32, node.real("mask_filter_value", -10000)))});
  }
  if (node.flag("unidirectional")) {
    call.end_at(query_positions({b, b.from_dim(past + 1)}, heads.query.dim(2)));
  }
  return call;
}

// The input times some columns of the weights, which `part` takes from the last axis of a tensor.
using Columns = std::function<Value(Value)>;
using Projection = std::function<Expr(const Columns& part)>;

// One product for each part, so that each is dense.
Heads project(const Node& node, Builder& b, const Projection& product) {
  check_rank(node, 1, 2);
  const Dim& columns = node.input(1).dim(1);
  Shape sizes(3, floor_div(columns, 3));
  if (node.has("qkv_hidden_sizes")) sizes = to_shape(node.integers("qkv_hidden_sizes"));
  if (sizes.size() != 3) fail("attribute \"qkv_hidden_sizes\" must have 3 elements");
  if (node.has_input(2)) require_shape(b, "the bias", node.input(2), {columns});
  const auto head = [&](size_t index) {
    const Columns part = [&](Value x) {
      return x.rank() == 0 ? x : split(b, x, x.rank() - 1, sizes)[index];
    };
    const Expr y = product(part);
    return split_heads(b, node.has_input(2) ? y + part(node.input(2)) : y,
                       node.integer("num_heads"));
  };
  return {head(0), head(1), head(2)};
}

// What Attention and QAttention do after the projection.
Values self_attention(const Node& node, Builder& b, Heads heads, const Masks& masks, size_t cache) {
  refuse_if(node.flag("do_rotary"), "\"do_rotary\"");
  refuse_if(node.flag("past_present_share_buffer"), "\"past_present_share_buffer\"");
  if (node.has_input(cache)) {
    check_rank(node, cache, 5);
    heads.key = b.concat({part_of(b, node.input(cache), 0, 0), heads.key}, 2);
    heads.value = b.concat({part_of(b, node.input(cache), 0, 1), heads.value}, 2);
  }
  const Dim past = heads.key.dim(2) - heads.query.dim(2);
  const Value y = merge_heads(b, attend(b, padded_call(node, b, heads, past, masks)));
  if (!node.has_output(1)) return {y};
  return {y, b.concat({unsqueeze(b, heads.key, {0}), unsqueeze(b, heads.value, {0})}, 0)};
}

Values attention(const Node& node, Builder& b) {
  const Heads heads = project(node, b, [&](const Columns& part) {
    return Expr(b, matrix_product(b, node.input(0), part(node.input(1))));
  });
  return self_attention(node, b, heads, {optional_input(node, 3), optional_input(node, 5)}, 4);
}

Values qattention(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Heads heads = project(node, b, [&](const Columns& part) {
    const Expr left = centred({b, x}, parameter(node, b, 6, x, -1, x.dtype()));
    const Expr right =
        centred({b, part(weights)}, part(parameter(node, b, 7, weights, 1, weights.dtype())));
    const Expr scale = widened({b, as_scalar(b, node.input(3))}) *
                       widened({b, part(parameter(node, b, 4, weights, 1))});
    return rescale({b, matrix_product(b, left, right)}, scale).cast(node.input(2).dtype());
  });
  return self_attention(node, b, heads, {optional_input(node, 5)}, 8);
}

// An input with 5 axes, [batch, tokens, heads, parts, width], stands for those after it too. One
// with 4 is already split into heads, and has had its bias.
Heads unpack(const Node& node, Builder& b) {
  Values parts;
  for (size_t index = 0; parts.size() < 3; ++index) {
    const Value x = node.input(index);
    if (x.rank() != 5) {
      parts.push_back(x);
      continue;
    }
    for (const Value part : split(b, x, 3, Shape(3 - index, 1))) {
      parts.push_back(b.reshape(part, {x.dim(0), x.dim(1), x.dim(2) * x.dim(4)}));
    }
  }
  Values biases(3);
  if (node.has_input(3)) {
    check_rank(node, 3, 1);
    const Dim width = parts[0].dim(resolve_axis(-1, parts[0].rank()));
    biases = split(b, node.input(3), 0, {width, width, node.input(3).dim(0) - 2 * width});
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0 && parts[i].rank() == 4) continue;
    if (biases[i]) parts[i] = Expr(b, parts[i]) + biases[i];
    parts[i] = split_heads(b, parts[i], node.integer("num_heads"));
  }
  return {parts[0], parts[1], parts[2]};
}

Values multi_head_attention(const Node& node, Builder& b) {
  refuse_if(node.has_input(8) || node.has_input(9), "a cache that is shared with the past");
  Heads heads = unpack(node, b);
  const Dim fresh = heads.key.dim(2);
  if (node.has_input(6) || node.has_input(7)) {
    heads.key = b.concat({node.input(6), heads.key}, 2);
    heads.value = b.concat({node.input(7), heads.value}, 2);
  }
  const AttentionCall call = padded_call(node, b, heads, heads.key.dim(2) - fresh,
                                         {optional_input(node, 4), optional_input(node, 5)});
  if (!node.has_output(3)) return {merge_heads(b, attend(b, call)), heads.key, heads.value};
  const AttentionStages result = attend_in_stages(b, call);
  return {merge_heads(b, result.output), heads.key, heads.value,
          b.cast(result.scores, heads.query.dtype())};
}

// `ids` is [batch or 1, tokens]. The tables are input `tables` and the next.
Value rotate_at(const Node& node, Builder& b, Value x, Value ids, size_t tables,
                std::string_view interleaved) {
  const auto rows = [&](size_t index) {
    check_rank(node, index, 2);
    return take(b, node.input(index), unsqueeze(b, ids, {1}), 0);
  };
  const Value cosines = rows(tables);
  return rotate_pairs(b, x, cosines, rows(tables + 1),
                      node.flag(interleaved) ? Pairing::Neighbours : Pairing::Halves);
}

// [batch, count], from the first position of each batch entry.
Expr counted_from(const Expr& first, const Dim& count) {
  Builder& b = first.builder();
  const Expr start(b, place_at(b, first, 0, 2));
  return start + positions(b, count, 1, 2, first.dtype());
}

Value rotary_embedding(const Node& node, Builder& b) {
  check_rank(node, 2, 2);
  Value x = node.input(0);
  const Dim turned = 2 * node.input(2).dim(1);
  if (const int64_t given = node.integer("rotary_embedding_dim", 0); given != 0) {
    b.require(equal(turned, given),
              "the tables turn {} elements, but \"rotary_embedding_dim\" is {}", {turned, given});
  }
  if (x.rank() != 4) {
    check_rank(node, 0, 3);
    const int64_t heads = node.integer("num_heads", 0);
    x = split_heads(b, x, heads != 0 ? heads : floor_div(x.dim(2), max(turned, 1)));
  }
  Value ids = node.input(1);
  if (ids.rank() != 2) ids = counted_from({b, as_scalar(b, ids)}, x.dim(2));
  const Value y = rotate_at(node, b, x, ids, 2, "interleaved");
  return node.input(0).rank() == 3 ? merge_heads(b, y) : y;
}

// GroupQueryAttention keeps a cache whose batch entries are filled to different lengths.
class GroupQuery {
 public:
  GroupQuery(const Node& node, Builder& b)
      : node_(node),
        b_(b),
        heads_(read_heads()),
        total_(only_element_of(b, node.input(kTotal))),
        ends_(per_entry(kLastPositions) + 1),
        starts_(first_of(tokens())) {}

  Values build() {
    check_lengths();
    if (node_.flag("do_rotary")) {
      const Value ids = position_ids();
      for (Value* x : {&heads_.query, &heads_.key}) {
        *x =
            rotate_at(node_, b_, *x, b_.slice(ids, 1, 0, x->dim(2)), kTables, "rotary_interleaved");
      }
    }
    const Value keys = updated_cache(kPastKeys, heads_.key);
    const Value values = updated_cache(kPastValues, heads_.value);
    const Heads used{heads_.query, attended(kPastKeys, heads_.key, keys),
                     attended(kPastValues, heads_.value, values)};
    return {merge_heads(b_, attend(b_, call(used))), keys, values};
  }

 private:
  enum Input : uint8_t {
    kPastKeys = 3,
    kPastValues,
    kLastPositions,
    kTotal,
    kTables,
    kPositionIds = 9,
    kBias,
    kSink,
    kQueryCounts = 16,
  };

  const Dim& batch() const { return heads_.query.dim(0); }
  const Dim& tokens() const { return heads_.query.dim(2); }

  // A layer that shares another's cache adds no rows to it.
  const Dim& new_rows() const { return heads_.key.dim(2); }

  Heads read_heads() const {
    const int64_t queries = node_.integer("num_heads");
    const int64_t keys = node_.integer("kv_num_heads");
    if (node_.has_input(1)) {
      return {split_heads(b_, node_.input(0), queries), split_heads(b_, node_.input(1), keys),
              split_heads(b_, node_.input(2), keys)};
    }
    const Value packed = split_heads(b_, node_.input(0), queries + 2 * Dim(keys));
    const Values parts = split(b_, packed, 1, {queries, keys, keys});
    return {parts[0], parts[1], parts[2]};
  }

  Expr per_entry(size_t index) const {
    return Expr(b_, node_.input(index)).cast(DType::I64).reshape({batch()});
  }

  // Where the last `count` tokens of each entry start.
  Expr first_of(const Dim& count) const {
    if (!node_.has_input(kQueryCounts)) return max(ends_ - count, 0);
    return ends_ - per_entry(kQueryCounts) * min(count, 1);
  }

  Dim past_size() const {
    if (!node_.has_input(kPastKeys)) return 0;
    check_rank(node_, kPastKeys, 4);
    return node_.input(kPastKeys).dim(2);
  }

  void check_lengths() const {
    b_.require(either(equal(new_rows(), tokens()), equal(new_rows(), 0)),
               "there are {} queries, but {} new keys", {tokens(), new_rows()});
    const Expr fits =
        (ends_ >= 1) & (ends_ <= total_) & (starts_ >= 0) & (first_of(new_rows()) <= past_size());
    b_.add(Assert{"\"seqlens_k\" does not fit {} new tokens, a past of {} and a total length of {}",
                  {new_rows(), past_size(), total_}},
           {as_scalar(b_, fits.reduce(Reduction::Min, {0}))});
  }

  Value position_ids() const {
    if (!node_.has_input(kPositionIds)) return min(counted_from(starts_, tokens()), total_ - 1);
    check_rank(node_, kPositionIds, 2);
    const Expr ids(b_, b_.slice(node_.input(kPositionIds), 1, 0, tokens()));
    // A prompt that has no past counts on from the very first id.
    const Expr first(b_, b_.slice(b_.slice(ids, 0, 0, 1), 1, 0, 1));
    return select(equal(ids.like(total_), tokens()), counted_from(first, tokens()), ids);
  }

  Value updated_cache(size_t past, Value rows) const {
    const Value cache = node_.has_input(kPastKeys) ? node_.input(past) : b_.slice(rows, 2, 0, 0);
    require_shape(b_, "a new key or value", rows, {batch(), rows.dim(1), new_rows(), rows.dim(3)});
    require_shape(b_, "a past key or value", cache,
                  {batch(), rows.dim(1), past_size(), rows.dim(3)});
    return b_.add(UpdateCache{max(total_, past_size())},
                  {cache, rows, per_batch(first_of(new_rows()))});
  }

  // Where the past or the new rows are all there is, a cache that nothing else reads is never made.
  Value attended(size_t past, Value rows, Value updated) const {
    if (!node_.has_input(past)) return rows;
    return new_rows() == 0 ? b_.slice(node_.input(past), 2, 0, min(total_, past_size()))
                           : b_.slice(updated, 2, 0, total_);
  }

  AttentionCall call(const Heads& heads) const {
    AttentionCall call = scaled(node_, heads);
    call.softcap = node_.real("softcap", 0);
    call.end_at(per_batch(ends_));
    const Expr next = query_positions(starts_, tokens()) + 1;
    if (node_.flag("causal", true)) call.end_at(next);
    if (const int64_t window = node_.integer("local_window_size", -1); window >= 0) {
      call.start_at(next - Dim(std::min(window, kMaxSize)));
      call.zeroes = Attention::Zeroes::FullyMasked;
    }
    if (node_.has_input(kBias)) {
      check_rank(node_, kBias, 4);
      call.edits = {{b_.slice(node_.input(kBias), 3, 0, heads.key.dim(2))}};
    }
    if (node_.integer("smooth_softmax", 0) > 0) call.sinks = b_.scalar(DType::F32, 0);
    if (node_.has_input(kSink))
      call.sinks = b_.reshape(node_.input(kSink), {heads.query.dim(1), 1, 1});
    return call;
  }

  const Node& node_;
  Builder& b_;
  Heads heads_;
  Dim total_;    // no entry has more tokens
  Expr ends_;    // how many tokens each entry has, with the new ones
  Expr starts_;  // and without them
};

Values group_query_attention(const Node& node, Builder& b) {
  refuse_if(node.has_input(12) || node.has_input(13), "a quantised cache");
  refuse_if(node.has_input(14) || node.has_input(15), "normalising queries and keys");
  refuse_if(node.flag("sliding_window_cache"), "\"sliding_window_cache\"");
  refuse_if(node.has_output(3), "\"qk_output\"");
  return GroupQuery(node, b).build();
}

}  // namespace

Operators microsoft_attention_operators() {
  return {
      {"Attention", 1, attention},
      {"GroupQueryAttention", 1, group_query_attention},
      {"MultiHeadAttention", 1, multi_head_attention},
      {"QAttention", 1, qattention},
      {"RotaryEmbedding", 1, rotary_embedding},
  };
}

}  // namespace kiln::onnx
