#pragma once

#include <functional>
#include <optional>

#include "compose/quantization.h"

// Recurrent layers, each as one product for all inputs and then a loop over time.
namespace kiln {

using Activation = std::function<Expr(const Expr&)>;

// One direction of a layer. Its gates lie side by side, each `hidden` wide, in the order that the
// function names. The caller has checked the shapes.
struct Recurrence {
  Value input;           // [time, batch, features]
  Value input_weights;   // [features, gates * hidden]
  Value hidden_weights;  // [hidden, gates * hidden]
  Value input_bias;      // [gates * hidden]
  Value hidden_bias;     // the same
  Values states;         // each [1, batch, hidden]: the hidden state, and for an LSTM the cell
  Value lengths;         // [batch], or null; later steps give zeros and leave the states alone
  bool is_reversed = false;
  bool keeps_outputs = true;
  std::vector<Activation> activations;
  std::optional<double> clip;  // bounds what goes into a gate's activation
  // For an LSTM whose weights are quantised. Each of its products is then a dynamic_product().
  std::optional<Quantization> input_quantization;
  std::optional<Quantization> hidden_quantization;
};

struct RecurrenceResult {
  Value outputs;  // [time, 1, batch, hidden], if they are kept
  Values states;
};

// One gate and one activation.
RecurrenceResult simple_rnn(Builder& b, const Recurrence& layer);

// Gates: update, reset, new. Activations: for the first two, and for the third.
RecurrenceResult gru(Builder& b, const Recurrence& layer, bool linear_before_reset);

// The less usual parts of an LSTM. Those that it lacks are null.
struct LstmExtras {
  std::optional<double> cell_clip;
  Value norm_gains;  // [gates * hidden], for the sums of each gate once they are standardised
  Value norm_bias;
  Value projection;  // [hidden, outputs]; the hidden state is then `outputs` wide
  Value projection_bias;
  std::optional<double> projection_clip;
};

// Gates: input, output, forget, new. Activations: for the first three, the fourth, and the cell.
// `peepholes` is null, or [3 * hidden]. If coupled, the forget gate is 1 - the input gate.
RecurrenceResult lstm(Builder& b, const Recurrence& layer, Value peepholes, bool is_coupled,
                      const LstmExtras& extras = {});

}  // namespace kiln
