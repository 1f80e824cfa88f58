#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "compose/expr.h"
#include "ops/attention.h"

// Attention, on tensors laid out as [batch, heads, tokens, width].
namespace kiln {

// From and to [batch, tokens, heads * width].
Value split_heads(Builder& b, Value x, const Dim& heads);
Value merge_heads(Builder& b, Value x);

// A float is added to the scores. Where a Bool is false, they become `fill`, or it `adds` that.
struct ScoreEdit {
  Value operand;
  float fill = -HUGE_VALF;
  bool adds = false;
};

// The operands of an Attention, and its attributes. Those after the first three may be null, and
// may have fewer axes.
struct AttentionCall {
  Value query;
  Value key;
  Value value;
  std::optional<double> scale;  // by default, 1 / sqrt(width)
  double softcap = 0;
  std::vector<ScoreEdit> edits;
  Value starts;
  Value ends;
  Value sinks;
  Attention::Zeroes zeroes = Attention::Zeroes::None;

  // The primitive cannot do these.
  std::optional<DType> softmax_type;  // by default that of the query, widened
  std::function<Value(Value)> edit_scores;
  std::function<Value(Value)> edit_weights;

  // Each query sees no key before `first`, or none from `end` on, whatever else it was told.
  void start_at(const Expr& first) { starts = starts ? max(first, starts) : first; }
  void end_at(const Expr& end) { ends = ends ? min(end, ends) : end; }
};

// The result has the type of the query. It is an Attention, if that can do what is asked.
Value attend(Builder& b, const AttentionCall& call);

// The stages that lead to the output may be wider than that.
struct AttentionStages {
  Value output;
  Value products;
  Value capped;
  Value scores;
  Value weights;
};

// The same, spelled with products and a softmax.
AttentionStages attend_in_stages(Builder& b, const AttentionCall& call);

// Between a call and its node, for operands that are known to fit.
Value add_attention(Builder& b, const AttentionCall& call);
AttentionCall call_of(const Node& attention);

// The position of each query among the keys, as [batch or 1, 1, queries, 1]. `first` is i64: a
// scalar, or a position for each batch entry.
Expr query_positions(const Expr& first, const Dim& queries);

// An integer for each batch entry, as i64 [batch, 1, 1, 1].
Expr per_batch(const Expr& x);

enum class Pairing : uint8_t { Halves, Neighbours };

// Turns pairs of elements on the last axis, one for each angle. Further elements stay as they are.
Value rotate_pairs(Builder& b, Value x, Value cosines, Value sines, Pairing pairing);

}  // namespace kiln
