#include "compose/attention.h"

#include <cmath>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/masks.h"
#include "compose/reductions.h"
#include "compose/shapes.h"

namespace kiln {
namespace {

void check_operands(Builder& b, Value query, Value key, Value value) {
  if (query.rank() != 4 || key.rank() != 4 || value.rank() != 4) {
    fail("the query, key and value must have 4 axes, but have shapes {}, {} and {}",
         to_string(query.shape()), to_string(key.shape()), to_string(value.shape()));
  }
  const Dim& heads = key.dim(1);
  require_shape(b, "the key", key, {query.dim(0), heads, key.dim(2), query.dim(3)});
  require_shape(b, "the value", value, {query.dim(0), heads, key.dim(2), value.dim(3)});
  b.require(equal(floor_div(query.dim(1), max(heads, 1)) * heads, query.dim(1)),
            "{} query heads cannot share {} key heads", {query.dim(1), heads});
}

// Heads of `left` that share one of `right` are stacked into one matrix, so nothing is repeated.
Expr product_by_head(const Expr& left, Value right) {
  Builder& b = left.builder();
  const Shape& shape = left.shape();
  const Dim& heads = right.dim(1);
  if (heads == shape[1]) return {b, b.matmul(left, right)};
  const Dim rows = floor_div(shape[1], max(heads, 1)) * shape[2];
  const Expr product(b, b.matmul(left.reshape({shape[0], heads, rows, shape[3]}), right));
  return product.reshape({shape[0], shape[1], shape[2], right.dim(3)});
}

Expr masked(Expr scores, const AttentionOptions& how) {
  Builder& b = scores.builder();
  for (const Value bias : how.biases) {
    scores = scores + fit_to(b, b.cast(bias, scores.dtype()), scores.shape());
  }
  for (const Value mask : how.masks) {
    scores = select(fit_to(b, mask, scores.shape()), scores, -HUGE_VAL);
  }
  return scores;
}

Expr weights_of(const Expr& scores, const AttentionOptions& how) {
  if (!how.sink && !how.may_see_nothing) return softmax(scores, {3});
  const Expr x = widened(scores);
  const Expr top = x.reduce(Reduction::Max, {3});
  if (how.sink) {
    const Expr sink = Expr(x.builder(), how.sink).cast(x.dtype());
    const Expr shift = max(top, sink);
    const Expr e = exp(x - shift);
    return (e * (1 / (sum(e, {3}) + exp(sink - shift)))).cast(scores.dtype());
  }
  // The sum is at least 1, unless it is 0.
  const Expr e = exp(x - select(equal(top, -HUGE_VAL), 0, top));
  return (e * (1 / max(sum(e, {3}), 1))).cast(scores.dtype());
}

}  // namespace

Value split_heads(Builder& b, Value x, const Dim& heads) {
  if (x.rank() != 3) fail("shape {} must be [batch, tokens, heads * width]", to_string(x.shape()));
  b.require(at_least(heads, 1), "there cannot be {} heads", {heads});
  b.require(equal(floor_mod(x.dim(2), heads), 0), "{} channels cannot form {} heads",
            {x.dim(2), heads});
  const Shape shape = {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)};
  return b.transpose(b.reshape(x, shape), {0, 2, 1, 3});
}

Value merge_heads(Builder& b, Value x) {
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Attended attend(Builder& b, Value query, Value key, Value value, const AttentionOptions& how) {
  check_operands(b, query, key, value);
  const Expr q = widened({b, query});
  const Expr scale = how.scale ? q.like(*how.scale) : 1 / sqrt(q.like(q.dim(3)));
  const Expr products = product_by_head(q, transpose_matrices(b, widened({b, key}))) * scale;
  const Expr capped = how.softcap > 0 ? tanh(products * (1 / how.softcap)) * how.softcap : products;
  Expr scores = masked(capped, how).cast(how.softmax_type.value_or(q.dtype()));
  if (how.edit_scores) scores = {b, how.edit_scores(scores)};
  Expr weights = weights_of(scores, how);
  if (how.edit_weights) weights = {b, how.edit_weights(weights)};
  const Expr output = product_by_head(weights.cast(q.dtype()), b.cast(value, q.dtype()));
  return {output.cast(query.dtype()), products, capped, scores, weights};
}

Expr key_offsets(const Expr& first_query, const Dim& queries, const Dim& keys) {
  Builder& b = first_query.builder();
  const Expr offsets = diagonal_numbers(b, queries, keys);
  return offsets - place_at(b, first_query, 0, 4);
}

Expr keys_before(const Expr& lengths, const Dim& keys) {
  Builder& b = lengths.builder();
  const Expr key = positions(b, keys, 3, 4);
  return key < place_at(b, lengths.cast(DType::I64), 0, 4);
}

Value rotate_pairs(Builder& b, Value x, Value cosines, Value sines, Pairing pairing) {
  const int last = x.rank() - 1;
  const Dim count = cosines.shape().back();
  require_shape(b, "the table of sines", sines, cosines.shape());
  b.require(at_most(2 * count, x.dim(last)), "{} angles are too many for heads of width {}",
            {count, x.dim(last)});
  const bool halves = pairing == Pairing::Halves;
  const int step = halves ? 1 : 2;
  const Expr real = widened({b, b.slice(x, last, 0, count, step)});
  const Expr imaginary = widened({b, b.slice(x, last, halves ? count : 1, count, step)});
  const Value cosine = fit_to(b, b.cast(cosines, real.dtype()), real.shape());
  const Value sine = fit_to(b, b.cast(sines, real.dtype()), real.shape());
  Values parts = {(real * cosine - imaginary * sine).cast(x.dtype()),
                  (real * sine + imaginary * cosine).cast(x.dtype())};
  if (!halves) {
    Shape shape = x.shape();
    shape.back() = 2 * count;
    for (Value& part : parts) part = unsqueeze(b, part, {last + 1});
    parts = {b.reshape(b.concat(parts, last + 1), shape)};
  }
  parts.push_back(b.slice(x, last, 2 * count, x.dim(last) - 2 * count));
  return b.concat(parts, last);
}

}  // namespace kiln
