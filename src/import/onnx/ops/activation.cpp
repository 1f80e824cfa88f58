#include "compose/math.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// Works a formula out in at least f32, and gives the result the type of the input.
template <Expr (*formula)(const Node&, const Expr&)>
Value activation(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return formula(node, as_real(x)).cast(x.dtype());
}

Expr celu(const Node& node, const Expr& x) {
  const double alpha = node.real("alpha", 1);
  return max(x, 0) + min(expm1(x / alpha) * alpha, 0);
}

Expr elu(const Node& node, const Expr& x) { return kiln::elu(x, node.real("alpha", 1)); }

Expr gelu(const Node& node, const Expr& x) {
  const bool exact = node.choice<bool>("approximate", {{"none", true}, {"tanh", false}});
  return exact ? kiln::gelu(x) : tanh_gelu(x);
}

Expr hard_sigmoid(const Node& node, const Expr& x) {
  return clamp(x * node.real("alpha", 0.2) + node.real("beta", 0.5), 0, 1);
}

Expr hard_swish(const Node& /*node*/, const Expr& x) { return kiln::hard_swish(x); }

Expr leaky_relu(const Node& node, const Expr& x) {
  return kiln::leaky_relu(x, node.real("alpha", 0.01));
}

Expr mish(const Node& /*node*/, const Expr& x) { return kiln::mish(x); }

// Opset 6 gave the defaults more digits.
Expr selu(const Node& node, const Expr& x) {
  const bool precise = node.opset() >= 6;
  return kiln::elu(x, node.real("alpha", precise ? kSeluAlpha : 1.6732)) *
         node.real("gamma", precise ? kSeluScale : 1.0507);
}

Expr softplus(const Node& /*node*/, const Expr& x) { return kiln::softplus(x); }

Expr softsign(const Node& /*node*/, const Expr& x) { return kiln::softsign(x); }

Expr swish(const Node& node, const Expr& x) { return x * sigmoid(x * node.real("alpha", 1)); }

Expr thresholded_relu(const Node& node, const Expr& x) {
  return select(x > node.real("alpha", 1), x, 0);
}

Value relu(const Node& node, Builder& b) { return max(Expr(b, node.input(0)), 0); }

Value shrink(const Node& node, Builder& b) {
  const Expr input(b, node.input(0));
  const double bias = node.real("bias", 0);
  const double lambda = node.real("lambd", 0.5);
  const Expr real = as_real(input);
  const Expr x = able_to_hold(input, {bias});
  return select(real < -lambda, x + bias, select(real > lambda, x - bias, 0)).cast(input.dtype());
}

// Before opset 7, a vector of slopes runs along the channels.
Value prelu(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  Value slope = node.input(1);
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 2)
    slope = place_at(b, slope, 1, x.rank());
  return kiln::leaky_relu(x, fit_to(b, slope, x.shape()));
}

// The bounds were attributes before opset 11.
Value clip(const Node& node, Builder& b) {
  Expr x(b, node.input(0));
  const auto bound = [&](std::string_view name, size_t index) -> Value {
    return node.has_input(index) ? as_scalar(b, node.input(index))
                                 : b.scalar(x.dtype(), node.real(name));
  };
  if (node.has("min", 1)) x = max(x, bound("min", 1));
  if (node.has("max", 2)) x = min(x, bound("max", 2));
  return x;
}

}  // namespace

Operators activation_operators() {
  return {
      {"Celu", 12, activation<celu>},
      {"Clip", 1, clip},
      {"Elu", 1, activation<elu>},
      {"Gelu", 20, activation<gelu>},
      {"HardSigmoid", 1, activation<hard_sigmoid>},
      {"HardSwish", 14, activation<hard_swish>},
      {"LeakyRelu", 1, activation<leaky_relu>},
      {"Mish", 18, activation<mish>},
      {"PRelu", 1, prelu},
      {"Relu", 1, relu},
      {"Selu", 1, activation<selu>},
      {"Shrink", 9, shrink},
      {"Softplus", 1, activation<softplus>},
      {"Softsign", 1, activation<softsign>},
      {"Swish", 24, activation<swish>},
      {"ThresholdedRelu", 1, activation<thresholded_relu>},  // experimental before opset 10
  };
}

}  // namespace kiln::onnx
