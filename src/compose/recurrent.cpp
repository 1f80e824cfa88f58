#include "compose/recurrent.h"

#include "compose/control.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"

namespace kiln {
namespace {

const Dim& hidden_size(const Recurrence& layer) { return layer.states.back().dim(2); }

Expr clipped(const Expr& x, std::optional<double> bound) {
  return bound ? clamp(x, -*bound, *bound) : x;
}

// The part of the last axis that belongs to `count` gates.
Expr gates(Builder& b, const Recurrence& layer, Value x, int first, int count = 1) {
  return {b, b.slice(x, x.rank() - 1, hidden_size(layer) * first, hidden_size(layer) * count)};
}

Expr multiply(const Expr& x, Value weights, const std::optional<Quantization>& q) {
  return q ? dynamic_product(x, weights, *q) : Expr(x.builder(), x.builder().matmul(x, weights));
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
    return layer.activations[activation](clipped(x, layer.clip));
  }
};

using Cell = std::function<Values(const Step&)>;  // gives the next states

// [time, batch, 1]: whether each step lies within its sequence.
Value within_lengths(Builder& b, const Recurrence& layer) {
  const Value lengths = place_at(b, b.cast(layer.lengths, DType::I64), 1, 3);
  return positions(b, layer.input.dim(0), 0, 3) < lengths;
}

// The steps of a layer, in the order in which they are taken.
struct Steps {
  const Recurrence& layer;
  const Cell& cell;
  Value projected;
  Value is_active;  // or null

  // Takes `count` groups of `size` steps from `first`, with one iteration of a loop for each.
  RecurrenceResult take(Builder& b, const Values& start, const Dim& first, const Dim& count,
                        int64_t size) const {
    const auto grouped = [&](Value x) {
      return b.reshape(b.slice(x, 0, first, count * size), {count, size, x.dim(1), x.dim(2)});
    };
    const Steps groups{layer, cell, grouped(projected), is_active ? grouped(is_active) : Value()};
    const auto body = [&](Builder& inner, Value iteration, Values states) {
      Values outputs;
      for (int64_t i = 0; i < size; ++i) {
        states = groups.member(inner, i).take_one(inner, iteration, states);
        outputs.push_back(states[0]);
      }
      return LoopState{
          {}, states, layer.keeps_outputs ? Values{inner.concat(outputs, 0)} : Values{}};
    };
    RecurrenceResult result = {{}, loop(b, count, {{}, start}, body)};
    if (!layer.keeps_outputs) return result;
    result.outputs = b.reshape(result.states.back(), joined({count * size}, start[0].shape()));
    result.states.pop_back();
    return result;
  }

  // Step `i` of each group.
  Steps member(Builder& b, int64_t i) const {
    const auto of = [&](Value x) { return x ? squeeze(b, b.slice(x, 1, i, 1), {1}) : x; };
    return {layer, cell, of(projected), of(is_active)};
  }

  Values take_one(Builder& b, Value iteration, const Values& states) const {
    Values next = cell({b, layer, projected, iteration, states});
    for (size_t i = 0; i < next.size(); ++i) {
      if (is_active) {
        const Value mask =
            b.broadcast(is_active, {is_active.dim(0), next[i].dim(1), next[i].dim(2)});
        next[i] = select(Expr(b, slice_at(b, mask, iteration)), next[i], states[i]);
      }
      next[i] = b.reshape(next[i], states[i].shape());
    }
    return next;
  }
};

// A small layer's step takes less time than the loop around it, and so is unrolled.
int64_t steps_in_an_iteration(const Recurrence& layer) {
  constexpr int64_t kUnrolled = 4;
  constexpr int64_t kFewWeights = 1 << 14;
  const bool is_small = element_count(layer.hidden_weights.shape()).upper() <= kFewWeights;
  return is_small && layer.input.dim(0).upper() >= 4 * kUnrolled ? kUnrolled : 1;
}

RecurrenceResult take_all_steps(Builder& b, const Recurrence& layer, Value bias, const Cell& cell) {
  const auto in_order = [&](Value x) { return layer.is_reversed ? reverse(b, x, 0) : x; };
  const Value projected =
      multiply({b, in_order(layer.input)}, layer.input_weights, layer.input_quantization) + bias;
  const Value is_within = layer.lengths ? within_lengths(b, layer) : Value();
  const Steps steps{layer, cell, projected, is_within ? in_order(is_within) : Value()};

  const Dim time = layer.input.dim(0);
  const int64_t size = steps_in_an_iteration(layer);
  const Dim groups = floor_div(time, size);
  RecurrenceResult result = steps.take(b, layer.states, 0, groups, size);
  if (const Dim left = time - groups * size; left != 0) {
    const RecurrenceResult rest = steps.take(b, result.states, groups * size, left, 1);
    result.states = rest.states;
    if (layer.keeps_outputs) result.outputs = b.concat({result.outputs, rest.outputs}, 0);
  }
  if (!layer.keeps_outputs) return result;
  result.outputs = in_order(result.outputs);
  if (is_within) result.outputs = select(Expr(b, unsqueeze(b, is_within, {1})), result.outputs, 0);
  return result;
}

// Stops at the end of the longest sequence.
RecurrenceResult recur(Builder& b, const Recurrence& layer, Value bias, const Cell& cell) {
  if (!layer.lengths) return take_all_steps(b, layer, bias, cell);
  const Dim time = layer.input.dim(0);
  const Dim longest = only_element_of(b, b.reduce(Reduction::Max, layer.lengths, {0}));
  const Dim steps = min(max(longest, 0), time);
  Recurrence shortened = layer;
  shortened.input = b.slice(layer.input, 0, 0, steps);
  RecurrenceResult result = take_all_steps(b, shortened, bias, cell);
  if (const Value outputs = result.outputs) {
    result.outputs =
        b.pad(outputs, Shape(4, 0), {time - steps, 0, 0, 0}, b.scalar(outputs.dtype(), 0));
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

RecurrenceResult lstm(Builder& b, const Recurrence& layer, Value peepholes, bool is_coupled,
                      const LstmExtras& extras) {
  return recur(b, layer, both_biases(b, layer), [&](const Step& s) -> Values {
    const Value product = multiply(s.state(0), layer.hidden_weights, layer.hidden_quantization);
    const auto sum = [&](int gate) { return s.input(gate) + s.gate(product, gate); };
    const auto normalized = [&](int gate, const Expr& x) {
      constexpr double kEpsilon = 1e-8;
      if (!extras.norm_gains) return x;
      return standardize(x, {2}, kEpsilon).value * s.gate(extras.norm_gains, gate) +
             s.gate(extras.norm_bias, gate);
    };
    const auto opening = [&](int gate, const Expr& cell) {
      return s.activate(
          0, normalized(gate, peepholes ? sum(gate) + s.gate(peepholes, gate) * cell : sum(gate)));
    };
    const Expr input = opening(0, s.state(1));
    const Expr forget = is_coupled ? 1 - input : opening(2, s.state(1));
    const Expr cell = clipped(forget * s.state(1) + input * s.activate(1, normalized(3, sum(3))),
                              extras.cell_clip);
    const Expr hidden = opening(1, cell) * layer.activations[2](cell);
    if (!extras.projection) return {hidden, cell};
    const Expr projected(s.b, s.b.matmul(hidden, extras.projection));
    return {clipped(projected + extras.projection_bias, extras.projection_clip), cell};
  });
}

}  // namespace kiln
