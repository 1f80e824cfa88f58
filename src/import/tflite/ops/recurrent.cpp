// These work on real numbers between their steps, also where the file's states are integers.
#include "compose/recurrent.h"

#include <cmath>

#include "compose/linear.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

// Input 0 as [time, batch, features]. One of rank 2 is a single step.
Value steps_of(const Node& node, Builder& b) {
  if (node.input(0).rank() == 2) return unsqueeze(b, node.input(0), {0});
  const Value x = node.input_of_rank(0, 3);
  return node.flag("time_major") ? x : b.transpose(x, {1, 0, 2});
}

// The outputs of a layer, laid out as its input is.
Value like_input(const Node& node, Builder& b, Value outputs) {
  const Value y = squeeze(b, outputs, {1});
  if (node.input(0).rank() == 2) return squeeze(b, y, {0});
  return node.flag("time_major") ? y : b.transpose(y, {1, 0, 2});
}

Value shaped(const Node& node, Builder& b, size_t index, const Shape& shape) {
  require_shape(b, format("input {}", index), node.input(index), shape);
  return node.dequantized(b, index);
}

Value state_of(const Node& node, Builder& b, size_t index, const Dim& batch, const Dim& width) {
  return b.reshape(node.dequantized(b, index), {1, batch, width});
}

Activation activation_of(const Node& node) {
  return [&node](const Expr& x) { return node.activate("activation", x); };
}

Value zeros(Builder& b, const Dim& count) { return fill(b, b.scalar(DType::F32, 0), {count}); }

// Where one direction of a layer has its operands among the inputs.
struct Direction {
  size_t weights;
  size_t states;
  bool is_reversed = false;
};

Value simple_direction(const Node& node, Builder& b, const Direction& at) {
  const Value x = steps_of(node, b);
  const Dim units = node.input_of_rank(at.weights, 2).dim(0);
  const Recurrence layer{
      .input = x,
      .input_weights = transpose_matrices(b, shaped(node, b, at.weights, {units, x.dim(2)})),
      .hidden_weights = transpose_matrices(b, shaped(node, b, at.weights + 1, {units, units})),
      .input_bias = shaped(node, b, at.weights + 2, {units}),
      .hidden_bias = zeros(b, units),
      .states = {state_of(node, b, at.states, x.dim(1), units)},
      .is_reversed = at.is_reversed,
      .activations = {activation_of(node)}};
  const RecurrenceResult result = simple_rnn(b, layer);
  node.update(b, at.states, result.states[0]);
  return like_input(node, b, result.outputs);
}

// One direction of an LSTM. Its operands come in groups with one for each gate, in the order
// input, forget, new, output.
class LstmOperands {
 public:
  LstmOperands(const Node& node, Builder& b, const Direction& at)
      : node_(node),
        b_(b),
        at_(at),
        cells_(node.input_of_rank(at.weights + kInputWeights + 1, 2).dim(0)),
        width_(node.input_of_rank(at.weights + kHiddenWeights + 1, 2).dim(1)) {}

  Recurrence layer() const {
    const Value x = steps_of(node_, b_);
    return {.input = x,
            .input_weights = matrix(kInputWeights, x.dim(2)),
            .hidden_weights = matrix(kHiddenWeights, width_),
            .input_bias = is_normalized() ? zeros(b_, 4 * cells_) : biases(),
            .hidden_bias = zeros(b_, 4 * cells_),
            .states = {state_of(node_, b_, at_.states, x.dim(1), width_),
                       state_of(node_, b_, at_.states + 1, x.dim(1), cells_)},
            .is_reversed = at_.is_reversed,
            .activations = {[](const Expr& sum) { return sigmoid(sum); }, activation_of(node_),
                            activation_of(node_)}};
  }

  Value peepholes() const {
    const size_t first = at_.weights + kPeepholes;
    if (!node_.has_input(first + 2)) return {};
    const Value forget = shaped(node_, b_, first + 1, {cells_});
    return b_.concat({input_gate(first, forget), shaped(node_, b_, first + 2, {cells_}), forget},
                     0);
  }

  LstmExtras extras() const {
    LstmExtras extras{.cell_clip = cell_clip()};
    if (is_normalized()) {
      extras.norm_gains = gates(kNormGains, {cells_}, /*is_signed=*/false);
      extras.norm_bias = biases();
    }
    const size_t projection = at_.weights + kProjection;
    if (!node_.has_input(projection)) {
      b_.require(equal(width_, cells_), "it has {} cells and {} outputs, but no projection",
                 {cells_, width_});
      return extras;
    }
    extras.projection = transpose_matrices(b_, shaped(node_, b_, projection, {width_, cells_}));
    extras.projection_bias = node_.has_input(projection + 1)
                                 ? shaped(node_, b_, projection + 1, {width_})
                                 : zeros(b_, width_);
    if (node_.real("proj_clip") > 0) extras.projection_clip = node_.real("proj_clip");
    return extras;
  }

 private:
  static constexpr size_t kInputWeights = 0, kHiddenWeights = 4, kPeepholes = 8, kBiases = 11,
                          kProjection = 15;
  static constexpr size_t kNormGains = 20, kInputsWithNorm = 24;  // among all the inputs

  bool is_normalized() const {
    return node_.items().size() == kInputsWithNorm && node_.has_input(kNormGains + 1);
  }

  // Without operands of its own, the input gate is 1 - sigmoid(forget), which is sigmoid(-forget).
  Value input_gate(size_t index, Value forget, bool is_signed = true) const {
    if (node_.has_input(at_.weights)) return shaped(node_, b_, index, forget.shape());
    return is_signed ? -Expr(b_, forget) : forget;
  }

  // In the order that lstm() takes.
  Value gates(size_t first, const Shape& shape, bool is_signed = true) const {
    const auto gate = [&](size_t index) { return shaped(node_, b_, first + index, shape); };
    const Value forget = gate(1);
    return b_.concat({input_gate(first, forget, is_signed), gate(3), forget, gate(2)}, 0);
  }

  Value matrix(size_t group, const Dim& depth) const {
    return transpose_matrices(b_, gates(at_.weights + group, {cells_, depth}));
  }

  Value biases() const { return gates(at_.weights + kBiases, {cells_}); }

  // A cell of 16-bit integers also stops at the end of their range.
  std::optional<double> cell_clip() const {
    std::optional<double> clip;
    if (node_.real("cell_clip") > 0) clip = node_.real("cell_clip");
    const auto& quantization = node_.declared_input(at_.states + 1).quantization;
    if (!quantization || quantization->scale.count() != 1) return clip;
    return std::min(clip.value_or(HUGE_VAL), quantization->scale.doubles()[0] * INT16_MAX);
  }

  const Node& node_;
  Builder& b_;
  Direction at_;
  Dim cells_;
  Dim width_;
};

Value lstm_direction(const Node& node, Builder& b, const Direction& at) {
  if (node.flag("diagonal_recurrent_tensors")) fail("diagonal weights are not supported");
  const LstmOperands operands(node, b, at);
  const RecurrenceResult result =
      lstm(b, operands.layer(), operands.peepholes(), /*is_coupled=*/false, operands.extras());
  for (const size_t i : {0, 1}) node.update(b, at.states + i, result.states[i]);
  return like_input(node, b, result.outputs);
}

Values both_ways(const Node& node, Builder& b, size_t auxiliary_input, Value forward,
                 Value backward) {
  if (node.has_input(auxiliary_input) && element_count(node.input(auxiliary_input).shape()) != 0)
    fail("an auxiliary input is not supported");
  if (!node.flag("merge_outputs")) return {forward, backward};
  return {b.concat({forward, backward}, forward.rank() - 1)};
}

Value one_way_rnn(const Node& node, Builder& b) { return simple_direction(node, b, {1, 4}); }

Values two_way_rnn(const Node& node, Builder& b) {
  const Value forward = simple_direction(node, b, {1, 4});
  return both_ways(node, b, 9, forward, simple_direction(node, b, {5, 8, true}));
}

Value one_way_lstm(const Node& node, Builder& b) { return lstm_direction(node, b, {1, 18}); }

Values two_way_lstm(const Node& node, Builder& b) {
  const Value forward = lstm_direction(node, b, {1, 35});
  return both_ways(node, b, 39, forward, lstm_direction(node, b, {18, 37, true}));
}

// Each filter remembers its last results, and each unit sums `rank` filters over that time.
Value svdf(const Node& node, Builder& b) {
  const Value x = node.input_of_rank(0, 2);
  const Value over_time = node.input_of_rank(2, 2);
  const Dim& batch = x.dim(0);
  const Dim& filters = over_time.dim(0);
  const Dim& memory = over_time.dim(1);
  const Value now = b.matmul(x, transpose_matrices(b, shaped(node, b, 1, {filters, x.dim(1)})));
  const Value past = b.reshape(node.input(4), {batch, filters, memory});
  const Value state = b.concat({b.slice(past, 2, 1, memory - 1), unsqueeze(b, now, {2})}, 2);
  node.update(b, 4, state);
  const Dim terms = memory * node.integer("rank");
  const Value products = reshape_inferring(b, Expr(b, state) * over_time, {batch, -1, terms});
  const Expr y(b, squeeze(b, sum({b, products}, {2}), {2}));
  return node.has_input(3) ? y + shaped(node, b, 3, {y.dim(1)}) : y;
}

}  // namespace

Operators recurrent_operators() {
  using namespace option;
  const Option inner = activation("activation");
  const Option cell_clip = real("cell_clip");
  const Option proj_clip = real("proj_clip");
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM",
       two_way_lstm,
       {inner, cell_clip, proj_clip, flag("merge_outputs"), flag("time_major", true)}},
      {"BIDIRECTIONAL_SEQUENCE_RNN",
       two_way_rnn,
       {flag("time_major"), inner, flag("merge_outputs")}},
      {"LSTM", one_way_lstm, {inner, cell_clip, proj_clip, one_of("kernel_type", {"FULL"})}},
      {"RNN", one_way_rnn, {inner}},
      {"SVDF", svdf, {integer("rank"), activation()}},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM",
       one_way_lstm,
       {inner, cell_clip, proj_clip, flag("time_major"), {}, flag("diagonal_recurrent_tensors")}},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", one_way_rnn, {flag("time_major"), inner}},
  };
}

}  // namespace kiln::tflite
