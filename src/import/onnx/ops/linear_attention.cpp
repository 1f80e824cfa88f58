#include "compose/attention.h"
#include "compose/control.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

constexpr size_t kPast = 3;
constexpr size_t kDecay = 4;
constexpr size_t kBeta = 5;

// Each is [tokens, batch, heads, rows, columns], and a token of it broadcasts against the state,
// which is [batch, heads, key width, value width].
struct Tokens {
  Value queries;  // a row for each query head that reads this head's state
  Value keys;     // a column
  Value values;   // a row
  Value decays;   // a column or a number, or null
  Value rates;    // a number, or null
};

void check_rule(const Node& node) {
  using Inputs = std::pair<bool, bool>;
  const auto wanted = node.choice<Inputs>("update_rule", {{"gated_delta", {true, true}},
                                                          {"gated", {true, false}},
                                                          {"delta", {false, true}},
                                                          {"linear", {false, false}}});
  if (wanted != Inputs(node.has_input(kDecay), node.has_input(kBeta))) {
    fail(R"(this "update_rule" takes {} decay and {} beta)", wanted.first ? "a" : "no",
         wanted.second ? "a" : "no");
  }
}

// An input as f32 [tokens, batch, heads, width].
Expr by_token(const Node& node, Builder& b, size_t index, const Dim& heads) {
  const Value x = node.input(index);
  const Value split = split_heads(b, b.cast(x, DType::F32), heads);
  const Value query = node.input(0);
  require_shape(b, format("\"{}\"", node.input_name(index)), x,
                {query.dim(0), query.dim(1), x.dim(2)});
  return {b, b.transpose(split, {2, 0, 1, 3})};
}

// Gives each of `heads` its share of the heads of `x`, as rows; if those are fewer, they repeat.
Value shared_between(int64_t heads, const Expr& x) {
  Builder& b = x.builder();
  const int64_t own = x.dim(2).constant();
  if (own % heads != 0 && heads % own != 0)
    fail("{} heads cannot be shared between {}", own, heads);
  const Value repeated =
      tile(b, unsqueeze(b, x, {3}), {1, 1, 1, std::max<int64_t>(heads / own, 1), 1});
  return b.reshape(repeated,
                   {x.dim(0), x.dim(1), heads, std::max<int64_t>(own / heads, 1), x.dim(3)});
}

Tokens read_tokens(const Node& node, Builder& b) {
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t value_heads = node.integer("v_num_heads", 0);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;
  const Expr queries = by_token(node, b, 0, node.integer("q_num_heads"));
  const Expr keys = by_token(node, b, 1, key_heads);
  const Expr values = by_token(node, b, 2, heads);
  const int64_t query_heads = queries.dim(2).constant();
  if (query_heads % key_heads != 0 || heads % key_heads != 0 ||
      (value_heads != 0 && query_heads != key_heads)) {
    fail("{} query heads and {} value heads cannot share {} key heads", query_heads, heads,
         key_heads);
  }
  const Dim width = keys.dim(3);
  b.require(equal(queries.dim(3), width), "queries have width {}, but keys have {}",
            {queries.dim(3), width});

  const double scale = node.real("scale", 0);
  const Expr scaled = scale == 0 ? queries / sqrt(queries.like(width)) : queries * scale;
  Tokens tokens{.queries = shared_between(heads, scaled),
                .keys = b.transpose(shared_between(heads, keys), {0, 1, 2, 4, 3}),
                .values = unsqueeze(b, values, {3})};
  if (node.has_input(kDecay)) {
    const Expr decays = by_token(node, b, kDecay, heads);
    tokens.decays = fit_to(b, unsqueeze(b, exp(decays), {4}), tokens.keys.shape());
  }
  if (node.has_input(kBeta)) {
    const Value rates = unsqueeze(b, by_token(node, b, kBeta, 1), {4});
    tokens.rates = fit_to(b, b.transpose(rates, {0, 1, 3, 2, 4}), tokens.values.shape());
  }
  return tokens;
}

LoopState step(Builder& b, const Tokens& tokens, Value t, Expr state) {
  const auto now = [&](Value x) { return Expr(b, squeeze(b, slice_at(b, x, t), {0})); };
  const Expr key = now(tokens.keys);
  if (tokens.decays) state = state * now(tokens.decays);
  Expr update = now(tokens.values);
  if (tokens.rates) update = (update - sum(state * key, {2})) * now(tokens.rates);
  state = state + key * update;
  return {.carried = {state}, .slices = {b.matmul(now(tokens.queries), state)}};
}

Values linear_attention(const Node& node, Builder& b) {
  check_rule(node);
  const Tokens tokens = read_tokens(node, b);
  const Shape& keys = tokens.keys.shape();
  const Shape shape = {keys[1], keys[2], keys[3], tokens.values.dim(4)};
  const DType dtype = node.input(0).dtype();
  const Value past =
      node.has_input(kPast) ? node.input(kPast) : b.broadcast(b.scalar(dtype, 0), shape);
  require_shape(b, "the past state", past, shape);

  const Values results = loop(b, keys[0], {.carried = {b.reshape(b.cast(past, DType::F32), shape)}},
                              [&](Builder& body, Value t, const Values& carried) {
                                LoopState next = step(body, tokens, t, {body, carried[0]});
                                if (node.has_output(2)) next.slices.push_back(next.carried[0]);
                                return next;
                              });
  const auto batch_first = [&](Value x, DType to) {
    return b.transpose(b.cast(x, to), {1, 0, 2, 3, 4});
  };
  const Dim channels = shape[1] * tokens.queries.dim(3) * shape[3];
  return {b.reshape(batch_first(results[1], dtype), {keys[1], keys[0], channels}),
          b.cast(results[0], past.dtype()),
          node.has_output(2) ? batch_first(results[2], past.dtype()) : Value()};
}

}  // namespace

Operators linear_attention_operators() { return {{"LinearAttention", 27, linear_attention}}; }

}  // namespace kiln::onnx
