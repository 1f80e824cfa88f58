#include "compose/recurrent.h"

#include <algorithm>
#include <cctype>

#include "compose/linear.h"
#include "compose/math.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"
#include "ops/integer_ops.h"

namespace kiln::onnx {
namespace {

using Texts = std::vector<std::string>;

// The activations that have a parameter take the entries of its list in turn.
class Parameters {
 public:
  Parameters(const Node& node, std::string_view name) {
    if (node.has(name)) values_ = node.reals(name);
  }
  double next(double otherwise) { return used_ < values_.size() ? values_[used_++] : otherwise; }

 private:
  std::vector<double> values_;
  size_t used_ = 0;
};

Activation activation(const std::string& spelling, Parameters& alphas, Parameters& betas) {
  std::string name = spelling;
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  using X = const Expr&;
  if (name == "sigmoid") return [](X x) { return sigmoid(x); };
  if (name == "tanh") return [](X x) { return tanh(x); };
  if (name == "relu") return [](X x) { return max(x, 0); };
  if (name == "softsign") return [](X x) { return x / (abs(x) + 1); };
  if (name == "softplus") return softplus;
  if (name == "elu") return [a = alphas.next(1)](X x) { return elu(x, a); };
  if (name == "leakyrelu") return [a = alphas.next(0.01)](X x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu") return [a = alphas.next(1)](X x) { return select(x > a, x, 0); };
  if (name == "affine") return [a = alphas.next(1), c = betas.next(0)](X x) { return x * a + c; };
  if (name == "scaledtanh")
    return [a = alphas.next(1), c = betas.next(1)](X x) { return tanh(x * c) * a; };
  if (name == "hardsigmoid")
    return [a = alphas.next(0.2), c = betas.next(0.5)](X x) { return clamp(x * a + c, 0, 1); };
  fail("there is no activation \"{}\"", spelling);
}

enum class Direction : uint8_t { Forward, Reverse, Both };

// Quantised weights are stored transposed. Their scales and zero points follow LSTM's inputs.
enum class Weights : uint8_t { Float, Quantized };

// What the operators share. It works with time as the first axis, in at least f32.
class Layer {
 public:
  Layer(const Node& node, Builder& b, int gates, size_t states, const Texts& default_activations,
        Weights weights = Weights::Float)
      : node_(node),
        b_(b),
        direction_(node.choice<Direction>("direction", {{"forward", Direction::Forward},
                                                        {"reverse", Direction::Reverse},
                                                        {"bidirectional", Direction::Both}})),
        directions_(direction_ == Direction::Both ? 2 : 1),
        gates_(gates),
        states_(states),
        is_quantized_(weights == Weights::Quantized) {
    for (size_t i = 0; i < 3; ++i) {
      const Value x = node.input(i);
      const bool takes_bytes = is_quantized_ && i > 0;
      if (x.rank() != 3 || !(takes_bytes ? is_byte(x.dtype()) : is_float(x.dtype())))
        fail("input {} must be a {} tensor of rank 3, not {}", i,
             takes_bytes ? "u8 or i8" : "float", to_string(x.type()));
    }
    x_ = swap_layout(widened({b, node.input(0)}));
    hidden_ = node.has("hidden_size") ? node.integer("hidden_size")
                                      : node.input(2).dim(is_quantized_ ? 1 : 2);
    read_activations(default_activations);
    read_lengths();
  }

  const Dim& hidden() const { return hidden_; }

  // One direction's part of an input whose first axis is the direction.
  Value weights(std::string_view name, size_t index, const Shape& shape, int direction) const {
    require_shape(b_, name, node_.input(index), joined({directions_}, shape));
    return widened({b_, b_.reshape(b_.slice(node_.input(index), 0, direction, 1), shape)});
  }

  Values run(const std::function<RecurrenceResult(const Recurrence&, int direction)>& cell) const {
    std::vector<Values> parts(1 + states_);
    for (int direction = 0; direction < directions_; ++direction) {
      const RecurrenceResult result = cell(recurrence(direction), direction);
      parts[0].push_back(result.outputs);
      for (size_t i = 0; i < states_; ++i) parts[1 + i].push_back(result.states[i]);
    }
    Values results(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!node_.has_output(i)) continue;
      const Value whole = i == 0 ? all_outputs(parts[i]) : last_state(parts[i]);
      results[i] = b_.cast(whole, node_.input(0).dtype());
    }
    return results;
  }

 private:
  Value swap_layout(Value x) const { return node_.flag("layout") ? b_.transpose(x, {1, 0, 2}) : x; }
  Value zeros(const Shape& shape) const { return b_.broadcast(b_.scalar(x_.dtype(), 0), shape); }

  void read_activations(const Texts& defaults) {
    const Texts names = node_.has("activations") ? node_.texts("activations") : defaults;
    const size_t wanted = defaults.size() * directions_;
    if (node_.has("activations") && names.size() < wanted)
      fail("there are {} activations, but there must be {}", names.size(), wanted);
    Parameters alphas(node_, "activation_alpha");
    Parameters betas(node_, "activation_beta");
    for (size_t i = 0; i < wanted; ++i) {
      activations_[i / defaults.size()].push_back(
          activation(names[i % names.size()], alphas, betas));
    }
  }

  void read_lengths() {
    if (!node_.has_input(4)) return;
    const Dim time = x_.dim(0);
    require_shape(b_, "sequence_lens", node_.input(4), {x_.dim(1)});
    if (const Tensor* constant = constant_of(node_.input(4))) {
      const Sizes all = constant->integers();
      if (std::all_of(all.begin(), all.end(), [&](int64_t length) { return time == length; }))
        return;
    }
    const Expr lengths = Expr(b_, node_.input(4)).reshape({x_.dim(1)}).cast(DType::I64);
    const Expr strays = ((lengths < 0) | (lengths > time)).cast(DType::I32);
    b_.require(equal(only_element_of(b_, strays.reduce(Reduction::Sum, {0})), 0),
               "sequence_lens must be from 0 to {}", {time});
    lengths_ = lengths;
  }

  Value first_state(size_t index, int direction) const {
    const Shape shape = {1, x_.dim(1), hidden_};
    if (!node_.has_input(5 + index)) return zeros(shape);
    const Value given = node_.input(5 + index);
    require_shape(b_, index == 0 ? "initial_h" : "initial_c", given,
                  node_.flag("layout") ? Shape{x_.dim(1), directions_, hidden_}
                                       : Shape{directions_, x_.dim(1), hidden_});
    return widened({b_, b_.reshape(b_.slice(swap_layout(given), 0, direction, 1), shape)});
  }

  // As [depth, gates * hidden].
  Value matrix(std::string_view name, size_t index, const Dim& depth, int direction) const {
    const Dim width = hidden_ * gates_;
    return is_quantized_ ? weights(name, index, {depth, width}, direction)
                         : transpose_matrices(b_, weights(name, index, {width, depth}, direction));
  }

  // For a whole matrix, or for each of its columns.
  Quantization quantization(size_t first, int direction) const {
    const auto read = [&](size_t index) {
      const Shape shape = node_.input(index).rank() > 1 ? Shape{hidden_ * gates_} : Shape{};
      return weights(format("\"{}\"", node_.input_name(index)), index, shape, direction);
    };
    return {read(first), read(first + 1)};
  }

  Recurrence recurrence(int direction) const {
    const Dim width = hidden_ * gates_;
    Recurrence layer{x_};
    layer.input_weights = matrix("W", 1, x_.dim(2), direction);
    layer.hidden_weights = matrix("R", 2, hidden_, direction);
    if (is_quantized_) {
      layer.input_quantization = quantization(8, direction);
      layer.hidden_quantization = quantization(10, direction);
    }
    const Value biases =
        node_.has_input(3) ? weights("B", 3, {2 * width}, direction) : zeros({2 * width});
    layer.input_bias = b_.slice(biases, 0, 0, width);
    layer.hidden_bias = b_.slice(biases, 0, width, width);
    for (size_t i = 0; i < states_; ++i) layer.states.push_back(first_state(i, direction));
    layer.lengths = lengths_;
    layer.is_reversed = direction == 1 || direction_ == Direction::Reverse;
    layer.keeps_outputs = node_.has_output(0);
    layer.activations = activations_[direction];
    if (node_.has("clip")) layer.clip = node_.real("clip");
    return layer;
  }

  Value all_outputs(const Values& directions) const {
    const Value whole = b_.concat(directions, 1);
    return node_.flag("layout") ? b_.transpose(whole, {2, 0, 1, 3}) : whole;
  }

  // It is the last output, and so is zero for an empty sequence.
  Value last_state(const Values& directions) const {
    const Expr whole(b_, b_.concat(directions, 0));
    if (!lengths_) return swap_layout(whole);
    return swap_layout(select(Expr(b_, place_at(b_, lengths_, 1, 3)) > 0, whole, 0));
  }

  const Node& node_;
  Builder& b_;
  Direction direction_;
  int directions_;
  int gates_;
  size_t states_;
  bool is_quantized_;
  Value x_;
  Dim hidden_;
  Value lengths_;
  std::vector<Activation> activations_[2];
};

Values rnn(const Node& node, Builder& b) {
  return Layer(node, b, 1, 1, {"Tanh"}).run([&](const Recurrence& layer, int /*direction*/) {
    return simple_rnn(b, layer);
  });
}

Values gru(const Node& node, Builder& b) {
  return Layer(node, b, 3, 1, {"Sigmoid", "Tanh"})
      .run([&](const Recurrence& layer, int /*direction*/) {
        return kiln::gru(b, layer, node.flag("linear_before_reset"));
      });
}

template <Weights weights>
Values lstm(const Node& node, Builder& b) {
  const Layer whole(node, b, 4, 2, {"Sigmoid", "Tanh", "Tanh"}, weights);
  return whole.run([&](const Recurrence& layer, int direction) {
    const Value peepholes =
        node.has_input(7) ? whole.weights("P", 7, {3 * whole.hidden()}, direction) : Value();
    return kiln::lstm(b, layer, peepholes, node.flag("input_forget"));
  });
}

}  // namespace

Operators recurrent_operators() {
  return {{"GRU", 1, gru}, {"LSTM", 1, lstm<Weights::Float>}, {"RNN", 1, rnn}};
}

Operators microsoft_recurrent_operators() {
  return {{"DynamicQuantizeLSTM", 1, lstm<Weights::Quantized>}};
}

}  // namespace kiln::onnx
