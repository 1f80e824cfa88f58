#pragma once

#include <functional>
#include <optional>

#include "compose/expr.h"

// Attention, on tensors laid out as [batch, heads, tokens, width].
namespace kiln {

// From and to [batch, tokens, heads * width].
Value split_heads(Builder& b, Value x, const Dim& heads);
Value merge_heads(Builder& b, Value x);

// Tensors here may be null. They broadcast to the scores, [batch, heads, queries, keys].
struct AttentionOptions {
  std::optional<double> scale;        // by default, 1 / sqrt(width)
  double softcap = 0;                 // if positive, scores are squashed to within this by tanh
  Values biases;                      // added to the scores
  Values masks;                       // Bool: a query sees the keys for which all are true
  bool may_see_nothing = false;       // then a query whose scores are all -inf gives 0, and not NaN
  Value sink;                         // the score of one more key, whose value is 0
  std::optional<DType> softmax_type;  // by default that of the query, widened
  std::function<Value(Value)> edit_scores;
  std::function<Value(Value)> edit_weights;
};

// The output has the type of the query. The stages that lead to it may be wider.
struct Attended {
  Value output;
  Value products;
  Value capped;
  Value scores;
  Value weights;
};

// Where there are more query heads than key heads, neighbours share a key head.
Attended attend(Builder& b, Value query, Value key, Value value, const AttentionOptions& how);

// For each score, the position of its key minus that of its query, which is not positive where
// attention is causal. `first_query` is i64: a scalar, or a position for each batch entry.
Expr key_offsets(const Expr& first_query, const Dim& queries, const Dim& keys);

// A mask of the keys before `lengths`, which has an integer for each batch entry.
Expr keys_before(const Expr& lengths, const Dim& keys);

enum class Pairing : uint8_t { Halves, Neighbours };

// Turns pairs of elements on the last axis, one for each angle. Further elements stay as they are.
Value rotate_pairs(Builder& b, Value x, Value cosines, Value sines, Pairing pairing);

}  // namespace kiln
