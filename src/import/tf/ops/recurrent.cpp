#include "compose/control.h"
#include "compose/expr.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

// The fused cells. They give every gate as an output, which the layers of compose/recurrent.h do
// not.
namespace kiln::tf {
namespace {

void require_rank(std::string_view what, Value x, int rank) {
  if (x.rank() != rank)
    fail("{} must have {} axes, but has shape {}", what, rank, to_string(x.shape()));
}

// One matrix whose first rows take the input, and whose others take the hidden state.
struct Weights {
  Value of_input;
  Value of_state;
};

Weights split_weights(Builder& b, Value weights, const Dim& features, const Dim& hidden,
                      int gates) {
  require_shape(b, "the matrix of weights", weights, {features + hidden, hidden * gates});
  return {b.slice(weights, 0, 0, features), b.slice(weights, 0, features, hidden)};
}

Expr project(Builder& b, Value x, const Weights& weights, Value bias) {
  require_shape(b, "the bias", bias, {weights.of_input.dim(1)});
  return Expr(b, b.matmul(x, weights.of_input)) + bias;
}

Expr gate_of(Builder& b, Value gates, int index, const Dim& hidden) {
  return {b, b.slice(gates, gates.rank() - 1, hidden * index, hidden)};
}

Values gru_block_cell(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Expr h(b, node.input(1));
  require_rank("x", x, 2);
  require_rank("h_prev", h, 2);
  const Dim hidden = h.dim(1);
  require_shape(b, "h_prev", h, {x.dim(0), hidden});
  const auto layer = [&](size_t index, int gates, Value state) {
    const Weights weights = split_weights(b, node.input(2 + index), x.dim(1), hidden, gates);
    return project(b, x, weights, node.input(4 + index)) + b.matmul(state, weights.of_state);
  };
  const Expr gates = sigmoid(layer(0, 2, h));
  const Expr reset = gate_of(b, gates, 0, hidden);
  const Expr update = gate_of(b, gates, 1, hidden);
  const Expr fresh = tanh(layer(1, 1, h * reset));
  return {reset, update, fresh, update * (h - fresh) + fresh};
}

// What differs between the versions.
struct LstmStyle {
  int forget_gate;  // 1 or 2; the new values are at the other of those
  double forget_bias;
  double cell_clip;
};

constexpr LstmStyle kLstmV1 = {.forget_gate = 2, .forget_bias = 1, .cell_clip = 3};
constexpr LstmStyle kLstmV2 = {.forget_gate = 1, .forget_bias = 0, .cell_clip = 0};

class Lstm {
 public:
  static constexpr size_t kCell = 1;
  static constexpr size_t kHidden = 6;

  // From `first` on, the inputs are x, cs_prev, h_prev, w, three peepholes and the bias.
  Lstm(const Node& node, Builder& b, size_t first, const LstmStyle& style)
      : forget_gate_(style.forget_gate),
        forget_bias_(node.real("forget_bias", style.forget_bias)),
        cell_clip_(node.real("cell_clip", style.cell_clip)) {
    const Value x = node.input(first);
    const Value cell = node.input(first + 1);
    require_rank("cs_prev", cell, 2);
    hidden_ = cell.dim(1);
    require_shape(b, "cs_prev", cell, {x.dim(x.rank() - 2), hidden_});
    require_shape(b, "h_prev", node.input(first + 2), cell.shape());
    weights_ = split_weights(b, node.input(first + 3), x.shape().back(), hidden_, 4);
    projected_ = project(b, x, weights_, node.input(first + 7));
    if (!node.flag("use_peephole")) return;
    for (size_t i = first + 4; i < first + 7; ++i) {
      require_shape(b, "a peephole", node.input(i), {hidden_});
      peepholes_.push_back(node.input(i));
    }
  }

  // Gives i, cs, f, o, ci, co and h. `time` is null for an input without that axis.
  Values step(Builder& b, Value time, Value cell, Value hidden) const {
    const Value product = b.matmul(hidden, weights_.of_state);
    const auto sum = [&](int gate) {
      const Value input = gate_of(b, projected_, gate, hidden_);
      return gate_of(b, product, gate, hidden_) + (time ? slice_at(b, input, time) : input);
    };
    const auto opening = [&](const Expr& x, size_t peephole, Value seen) {
      return sigmoid(peepholes_.empty() ? x : x + Expr(b, seen) * peepholes_[peephole]);
    };
    const Expr input = opening(sum(0), 0, cell);
    const Expr forget = opening(sum(forget_gate_) + forget_bias_, 1, cell);
    const Expr fresh = tanh(sum(3 - forget_gate_));
    Expr next = fresh * input + forget * cell;
    if (cell_clip_ > 0) next = clamp(next, -cell_clip_, cell_clip_);
    const Expr output = opening(sum(3), 2, next);
    const Expr squashed = tanh(next);
    return {input, next, forget, output, fresh, squashed, squashed * output};
  }

 private:
  int forget_gate_;
  double forget_bias_;
  double cell_clip_;
  Dim hidden_;
  Weights weights_;
  Value projected_;  // all of the input, times its weights, plus the bias
  Values peepholes_;
};

Values lstm_block_cell(const Node& node, Builder& b) {
  require_rank("x", node.input(0), 2);
  return Lstm(node, b, 0, kLstmV1).step(b, {}, node.input(1), node.input(2));
}

// Steps from `seq_len_max` on give zeros.
template <const LstmStyle& style>
Values block_lstm(const Node& node, Builder& b) {
  require_rank("x", node.input(1), 3);
  const Lstm lstm(node, b, 1, style);
  const Dim time = node.input(1).dim(0);
  const Dim steps = node.dim(b, 0);
  b.require(at_least(min(steps, time - steps), 0), "seq_len_max is {}, but x has {} steps",
            {steps, time});

  const auto body = [&](Builder& inner, Value iteration, const Values& states) {
    Values outputs = lstm.step(inner, iteration, states[0], states[1]);
    for (Value& output : outputs) output = inner.reshape(output, states[0].shape());
    return LoopState{{}, {outputs[Lstm::kCell], outputs[Lstm::kHidden]}, outputs};
  };
  const Value cell = node.input(2);
  Values results = loop(b, steps, {{}, {cell, b.reshape(node.input(3), cell.shape())}}, body);
  results.erase(results.begin(), results.begin() + 2);
  for (Value& stack : results) {
    stack = b.pad(stack, Shape(3), {time - steps, 0, 0}, b.scalar(stack.dtype(), 0));
    stack = b.reshape(stack, {time, cell.dim(0), cell.dim(1)});
  }
  return results;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"BlockLSTM", block_lstm<kLstmV1>},
      {"BlockLSTMV2", block_lstm<kLstmV2>},
      {"GRUBlockCell", gru_block_cell},
      {"LSTMBlockCell", lstm_block_cell},
  };
}

}  // namespace kiln::tf
