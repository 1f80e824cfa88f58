#include "compose/attention.h"

#include <cmath>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/linear.h"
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

// `call` with its operands checked, widened, and given four axes.
AttentionCall fitted(Builder& b, AttentionCall call) {
  check_operands(b, call.query, call.key, call.value);
  const Shape& q = call.query.shape();
  const auto fit = [&](Value& x, const Shape& shape) {
    if (x) x = fit_to(b, x, shape);
  };
  const DType dtype = widened({b, call.query}).dtype();
  for (ScoreEdit& edit : call.edits) {
    if (edit.operand.dtype() != DType::Bool) edit.operand = b.cast(edit.operand, dtype);
    fit(edit.operand, {q[0], q[1], q[2], call.key.dim(2)});
  }
  fit(call.starts, {q[0], 1, q[2], 1});
  fit(call.ends, {q[0], 1, q[2], 1});
  fit(call.sinks, {1, q[1], 1, 1});
  for (Value* x : {&call.query, &call.key, &call.value, &call.sinks}) {
    if (*x) *x = b.cast(*x, dtype);
  }
  return call;
}

bool suits_primitive(const AttentionCall& call) {
  const DType dtype = call.query.dtype();
  return (dtype == DType::F32 || is_half(dtype)) &&
         call.softmax_type.value_or(DType::F32) == DType::F32 && !call.edit_scores &&
         !call.edit_weights && call.query.rank() == 4 &&
         (call.scale || call.query.dim(3).is_constant());
}

Expr edited(Expr scores, const AttentionCall& call) {
  for (const auto& [operand, fill, adds] : call.edits) {
    if (operand.dtype() != DType::Bool) {
      scores = scores + operand;
    } else {
      scores = select(operand, scores, adds ? scores + fill : scores.like(fill));
    }
  }
  if (!call.starts && !call.ends) return scores;
  const Expr key = positions(scores.builder(), scores.dim(3), 3, 4);
  if (call.starts) scores = select(key >= call.starts, scores, -HUGE_VAL);
  return call.ends ? select(key < call.ends, scores, -HUGE_VAL) : scores;
}

Expr weights_of(const Expr& scores, const AttentionCall& call) {
  if (!call.sinks && call.zeroes != Attention::Zeroes::FullyMasked) {
    const Expr weights = softmax(scores, {3});
    return call.zeroes == Attention::Zeroes::All ? select(equal(weights, weights), weights, 0)
                                                 : weights;
  }
  const Expr x = widened(scores);
  const Expr row_max = x.reduce(Reduction::Max, {3});
  if (call.sinks) {
    const Expr sink = Expr(x.builder(), call.sinks).cast(x.dtype());
    const Expr shift = max(row_max, sink);
    const Expr e = exp(x - shift);
    return (e * (1 / (sum(e, {3}) + exp(sink - shift)))).cast(scores.dtype());
  }
  // The sum is at least 1, unless it is 0.
  const Expr e = exp(x - select(equal(row_max, -HUGE_VAL), 0, row_max));
  return (e * (1 / max(sum(e, {3}), 1))).cast(scores.dtype());
}

// With an axis for the two halves, this is one formula, and so one kernel.
Expr rotate_halves(const Expr& x, const Expr& cosines, const Expr& sines) {
  Builder& b = x.builder();
  const int axis = x.rank() - 1;
  Shape shape = x.shape();
  shape.back() = 2;
  shape.push_back(floor_div(x.dim(axis), 2));
  const Expr halves = x.reshape(shape);
  const Expr signs(b, b.constant(Tensor::from_doubles(x.dtype(), {2, 1}, {-1, 1})));
  const Expr y = halves * unsqueeze(b, cosines, {axis}) +
                 reverse(b, halves, axis) * (signs * unsqueeze(b, sines, {axis}));
  return y.reshape(x.shape());
}

Expr rotate_neighbours(const Expr& x, const Expr& cosines, const Expr& sines) {
  Builder& b = x.builder();
  const int last = x.rank() - 1;
  const Expr real(b, b.slice(x, last, 0, floor_div(x.dim(last), 2), 2));
  const Expr imaginary(b, b.slice(x, last, 1, real.dim(last), 2));
  const Values parts = {unsqueeze(b, real * cosines - imaginary * sines, {last + 1}),
                        unsqueeze(b, real * sines + imaginary * cosines, {last + 1})};
  return Expr(b, b.concat(parts, last + 1)).reshape(x.shape());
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

Value attend(Builder& b, const AttentionCall& call) {
  if (!suits_primitive(call)) return attend_in_stages(b, call).output;
  return Expr(b, add_attention(b, fitted(b, call))).cast(call.query.dtype());
}

AttentionStages attend_in_stages(Builder& b, const AttentionCall& given) {
  const AttentionCall call = fitted(b, given);
  const Expr q(b, call.query);
  const Expr scale = call.scale ? q.like(*call.scale) : 1 / sqrt(q.like(q.dim(3)));
  const Expr products = product_by_head(q, transpose_matrices(b, call.key)) * scale;
  const Expr capped =
      call.softcap > 0 ? tanh(products * (1 / call.softcap)) * call.softcap : products;
  Expr scores = edited(capped, call).cast(call.softmax_type.value_or(q.dtype()));
  if (call.edit_scores) scores = {b, call.edit_scores(scores)};
  Expr weights = weights_of(scores, call);
  if (call.edit_weights) weights = {b, call.edit_weights(weights)};
  const Expr output = product_by_head(weights.cast(q.dtype()), call.value);
  return {output.cast(given.query.dtype()), products, capped, scores, weights};
}

Value add_attention(Builder& b, const AttentionCall& call) {
  const double scale = call.scale ? *call.scale : 1 / std::sqrt(call.query.dim(3).constant());
  Attention op{.scale = static_cast<float>(scale),
               .softcap = static_cast<float>(call.softcap),
               .has_starts = static_cast<bool>(call.starts),
               .has_ends = static_cast<bool>(call.ends),
               .has_sinks = static_cast<bool>(call.sinks),
               .zeroes = call.zeroes};
  Values inputs{call.query, call.key, call.value};
  for (const auto& [operand, fill, adds] : call.edits) {
    inputs.push_back(operand);
    op.edits.push_back({fill, adds});
  }
  for (const Value x : {call.starts, call.ends, call.sinks}) {
    if (x) inputs.push_back(x);
  }
  return b.add(op, inputs);
}

AttentionCall call_of(const Node& attention) {
  const Attention& op = *attention.as<Attention>();
  AttentionCall call{attention.input(Attention::kQueries), attention.input(Attention::kKeys),
                     attention.input(Attention::kValues), op.scale, op.softcap};
  for (size_t i = 0; i < op.edits.size(); ++i) {
    call.edits.push_back(
        {attention.input(Attention::kFirstEdit + i), op.edits[i].fill, op.edits[i].adds});
  }
  if (op.has_starts) call.starts = attention.input(op.starts());
  if (op.has_ends) call.ends = attention.input(op.ends());
  if (op.has_sinks) call.sinks = attention.input(op.sinks());
  call.zeroes = op.zeroes;
  return call;
}

Expr query_positions(const Expr& first, const Dim& queries) {
  return positions(first.builder(), queries, 2, 4) + per_batch(first);
}

Expr per_batch(const Expr& x) {
  return {x.builder(), place_at(x.builder(), x.cast(DType::I64), 0, 4)};
}

Value rotate_pairs(Builder& b, Value x, Value cosines, Value sines, Pairing pairing) {
  const int last = x.rank() - 1;
  const Dim count = cosines.shape().back();
  require_shape(b, "the table of sines", sines, cosines.shape());
  b.require(at_most(2 * count, x.dim(last)), "{} angles are too many for heads of width {}",
            {count, x.dim(last)});
  const Expr turned = widened({b, b.slice(x, last, 0, 2 * count)});
  Shape of_one_part = x.shape();
  of_one_part.back() = count;
  const auto table = [&](Value angles) {
    return Expr(b, fit_to(b, b.cast(angles, turned.dtype()), of_one_part));
  };
  const Expr y = (pairing == Pairing::Halves ? rotate_halves : rotate_neighbours)(
      turned, table(cosines), table(sines));
  return b.concat({y.cast(x.dtype()), b.slice(x, last, 2 * count, x.dim(last) - 2 * count)}, last);
}

}  // namespace kiln
