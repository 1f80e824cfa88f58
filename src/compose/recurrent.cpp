#include "compose/recurrent.h"

#include "compose/control.h"
#include "compose/indexing.h"
#include "compose/shapes.h"

namespace kiln {
namespace {

const Dim& hidden_size(const Recurrence& layer) { return layer.hidden_weights.dim(0); }

// The part of the last axis that belongs to `count` gates.
Expr gates(Builder& b, const Recurrence& layer, Value x, int first, int count = 1) {
  return {b, b.slice(x, x.rank() - 1, hidden_size(layer) * first, hidden_size(layer) * count)};
}

// One step in time.
struct Step {
  Builder& b;
  const Recurrence& layer;
  Value projected;  // the inputs of all steps, times their weights, plus the bias
  Value iteration;
  const Values& states;

  Expr state(size_t index) const { return {b, states[index]}; }
  Expr gate(Value x, int index) const { return gates(b, layer, x, index); }

  // Each gate looks up its own part, so that the whole step is pointwise work of one shape.
  Expr input(int index) const { return {b, slice_at(b, gate(projected, index), iteration)}; }

  Expr activate(size_t activation, const Expr& x) const {
    return layer.activations[activation](layer.clip ? clamp(x, -*layer.clip, *layer.clip) : x);
  }
};

using Cell = std::function<Values(const Step&)>;  // gives the next states

// [time, batch, 1]: whether each step lies within its sequence.
Value within_lengths(Builder& b, const Recurrence& layer) {
  const Value lengths = place_at(b, b.cast(layer.lengths, DType::I64), 1, 3);
  return positions(b, layer.input.dim(0), 0, 3) < lengths;
}

RecurrenceResult recur(Builder& b, const Recurrence& layer, Value bias, const Cell& cell) {
  const auto in_order = [&](Value x) { return layer.is_reversed ? reverse(b, x, 0) : x; };
  const Dim time = layer.input.dim(0);
  const Value projected = Expr(b, b.matmul(in_order(layer.input), layer.input_weights)) + bias;
  const Value is_within = layer.lengths ? within_lengths(b, layer) : Value();
  const Value is_active = is_within ? in_order(is_within) : Value();

  const auto body = [&](Builder& inner, Value iteration, const Values& states) {
    Values next = cell({inner, layer, projected, iteration, states});
    for (size_t i = 0; i < next.size(); ++i) {
      if (is_active) {
        const Value mask = inner.broadcast(is_active, {time, next[i].dim(1), next[i].dim(2)});
        next[i] = select(Expr(inner, slice_at(inner, mask, iteration)), next[i], states[i]);
      }
      next[i] = inner.reshape(next[i], states[i].shape());
    }
    return LoopState{{}, next, layer.keeps_outputs ? Values{next[0]} : Values{}};
  };
  RecurrenceResult result = {{}, loop(b, time, {{}, layer.states}, body)};
  if (layer.keeps_outputs) {
    result.outputs = in_order(result.states.back());
    result.states.pop_back();
    if (is_within)
      result.outputs = select(Expr(b, unsqueeze(b, is_within, {1})), result.outputs, 0);
  }
  return result;
}

Value both_biases(Builder& b, const Recurrence& layer) {
  return Expr(b, layer.input_bias) + layer.hidden_bias;
}

RecurrenceResult gru_resetting_product(Builder& b, const Recurrence& layer) {
  // The reset gate scales the new gate's hidden bias too, which therefore stays in the loop.
  const Value bias = b.concat(
      {gates(b, layer, both_biases(b, layer), 0, 2), gates(b, layer, layer.input_bias, 2)}, 0);
  const Value late_bias = gates(b, layer, layer.hidden_bias, 2);
  return recur(b, layer, bias, [&](const Step& s) -> Values {
    const Value product = s.b.matmul(s.state(0), layer.hidden_weights);
    const Expr update = s.activate(0, s.input(0) + s.gate(product, 0));
    const Expr reset = s.activate(0, s.input(1) + s.gate(product, 1));
    const Expr fresh = s.activate(1, s.input(2) + reset * (s.gate(product, 2) + late_bias));
    return {(1 - update) * fresh + update * s.state(0)};
  });
}

RecurrenceResult gru_resetting_state(Builder& b, const Recurrence& layer) {
  const Value early_weights = gates(b, layer, layer.hidden_weights, 0, 2);
  const Value late_weights = gates(b, layer, layer.hidden_weights, 2);
  return recur(b, layer, both_biases(b, layer), [&](const Step& s) -> Values {
    const Value product = s.b.matmul(s.state(0), early_weights);
    const Expr reset = s.activate(0, s.input(1) + s.gate(product, 1));
    const Value late_product = s.b.matmul(reset * s.state(0), late_weights);
    const Expr update = s.activate(0, s.input(0) + s.gate(product, 0));
    const Expr fresh = s.activate(1, s.input(2) + late_product);
    return {(1 - update) * fresh + update * s.state(0)};
  });
}

}  // namespace

RecurrenceResult simple_rnn(Builder& b, const Recurrence& layer) {
  return recur(b, layer, both_biases(b, layer), [&](const Step& s) -> Values {
    return {s.activate(0, s.input(0) + s.b.matmul(s.state(0), layer.hidden_weights))};
  });
}

RecurrenceResult gru(Builder& b, const Recurrence& layer, bool linear_before_reset) {
  return linear_before_reset ? gru_resetting_product(b, layer) : gru_resetting_state(b, layer);
}

RecurrenceResult lstm(Builder& b, const Recurrence& layer, Value peepholes, bool is_coupled) {
  return recur(b, layer, both_biases(b, layer), [&](const Step& s) -> Values {
    const Value product = s.b.matmul(s.state(0), layer.hidden_weights);
    const auto sum = [&](int gate) { return s.input(gate) + s.gate(product, gate); };
    const auto opening = [&](int gate, const Expr& cell) {
      return s.activate(0, peepholes ? sum(gate) + s.gate(peepholes, gate) * cell : sum(gate));
    };
    const Expr input = opening(0, s.state(1));
    const Expr forget = is_coupled ? 1 - input : opening(2, s.state(1));
    const Expr cell = forget * s.state(1) + input * s.activate(1, sum(3));
    return {opening(1, cell) * layer.activations[2](cell), cell};
  });
}

}  // namespace kiln
