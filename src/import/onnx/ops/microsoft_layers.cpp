// The fused layers that ONNX Runtime's optimisers write.
#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

constexpr double kDefaultEpsilon = 1e-12;

Expr first_input(const Node& node, Builder& b) { return widened({b, node.input(0)}); }

Value like_input(const Node& node, const Expr& y) { return y.cast(node.input(0).dtype()); }

// An input that broadcasts to `x`.
Value operand(const Node& node, size_t index, const Expr& x) {
  Builder& b = x.builder();
  return fit_to(b, b.cast(node.input(index), x.dtype()), x.shape());
}

Expr plus_optional(const Expr& x, const Node& node, size_t index) {
  return node.has_input(index) ? x + operand(node, index, x) : x;
}

int last_axis(const Expr& x) { return resolve_axis(-1, x.rank()); }

template <Expr (*formula)(const Expr&)>
Value biased(const Node& node, Builder& b) {
  return like_input(node, formula(plus_optional(first_input(node, b), node, 1)));
}

Value quick_gelu(const Node& node, Builder& b) {
  const Expr x = first_input(node, b);
  return like_input(node, x * sigmoid(x * node.real("alpha", 1.702)));
}

Value bias_split_gelu(const Node& node, Builder& b) {
  const Expr x = plus_optional(first_input(node, b), node, 1);
  const Dim half = floor_div(x.dim(last_axis(x)), 2);
  const Values parts = split(b, x, last_axis(x), {half, half});
  return like_input(node, gelu({b, parts[1]}) * parts[0]);
}

Value bias_add(const Node& node, Builder& b) {
  const Expr x = plus_optional(first_input(node, b), node, 1);
  return like_input(node, x + operand(node, 2, x));
}

Expr skip_sum(const Node& node, Builder& b, size_t bias) {
  const Expr x = first_input(node, b);
  return plus_optional(x + operand(node, 1, x), node, bias);
}

Values skip_layer_normalization(const Node& node, Builder& b) {
  const Expr x = skip_sum(node, b, 4);
  const Standardized row = standardize(x, {last_axis(x)}, node.real("epsilon", kDefaultEpsilon));
  const Expr y = plus_optional(row.value * operand(node, 2, x), node, 3);
  return {like_input(node, y), row.mean.cast(DType::F32), row.inverse_deviation.cast(DType::F32),
          like_input(node, x)};
}

Values skip_simplified_layer_normalization(const Node& node, Builder& b) {
  const Expr x = skip_sum(node, b, 3);
  const Expr factor = inverse_rms(x, {last_axis(x)}, node.real("epsilon", kDefaultEpsilon));
  const Expr y = x * factor * operand(node, 2, x);
  return {like_input(node, y), fill(b, b.scalar(DType::F32, 0), factor.shape()),
          factor.cast(DType::F32), like_input(node, x)};
}

Values embed_layer_normalization(const Node& node, Builder& b) {
  const Value words = node.input(0);
  if (words.rank() != 2)
    fail("the ids must be [batch, tokens], but have shape {}", to_string(words.shape()));
  const auto embed = [&](size_t table, Value ids) {
    return widened({b, take(b, node.input(table), fit_to(b, ids, words.shape()), 0)});
  };
  Expr x = embed(2, words);
  x = x + embed(3, node.has_input(8) ? node.input(8) : b.iota(words.dim(1)));
  if (node.has_input(1)) x = x + embed(4, node.input(1));
  const Standardized row = standardize(x, {last_axis(x)}, node.real("epsilon", kDefaultEpsilon));
  const Expr y = plus_optional(row.value * operand(node, 5, x), node, 6);

  const Value mask = node.has_input(7) ? node.input(7) : b.scalar(DType::I32, 0);
  const Expr is_word = equal(Expr(b, b.broadcast(mask, words.shape())), 1);
  const DType dtype = node.input(2).dtype();
  return {y.cast(dtype), squeeze(b, sum(is_word.cast(DType::I32), {1}), {1}), x.cast(dtype)};
}

// "transBatch" says that the rows come first, in front of the batch axes.
Value matmul_operand(const Node& node, Builder& b, size_t index, char letter) {
  Value x = node.input(index);
  if (x.rank() < 2) return x;
  if (node.flag(format("transBatch{}", letter))) {
    Axes order = axis_range(1, x.rank());
    order.insert(order.end() - 1, 0);
    x = b.transpose(x, order);
  }
  return node.flag(format("trans{}", letter)) ? transpose_matrices(b, x) : x;
}

Value fused_matmul(const Node& node, Builder& b) {
  const Value left = matmul_operand(node, b, 0, 'A');
  const Expr y(b, matrix_product(b, left, matmul_operand(node, b, 1, 'B')));
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? Value(y) : like_input(node, widened(y) * alpha);
}

Expr gemm_activation(const Node& node, const Expr& x) {
  const std::string name = node.text("activation", "");
  const auto alpha = [&](std::optional<double> otherwise = {}) {
    return node.real("activation_alpha", otherwise);
  };
  const auto beta = [&](std::optional<double> otherwise = {}) {
    return node.real("activation_beta", otherwise);
  };
  if (name.empty()) return x;
  if (name == "Elu") return elu(x, alpha(1));
  if (name == "HardSigmoid") return clamp(x * alpha(0.2) + beta(0.5), 0, 1);
  if (name == "LeakyRelu") return leaky_relu(x, alpha(0.01));
  if (name == "ParametricSoftplus") return softplus(x * beta()) * alpha();
  if (name == "Relu") return max(x, 0);
  if (name == "ScaledTanh") return tanh(x * beta()) * alpha();
  if (name == "Selu") return elu(x, alpha()) * node.real("activation_gamma");
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return x / (abs(x) + 1);
  if (name == "Tanh") return tanh(x);
  if (name == "ThresholdedRelu") return select(x > alpha(1), x, 0);
  fail("the activation \"{}\" is not supported", name);
}

Value fused_gemm(const Node& node, Builder& b) {
  const Items product = import_as("Gemm", node, b);
  return like_input(node, gemm_activation(node, widened({b, product[0].tensor()})));
}

Value gemm_fast_gelu(const Node& node, Builder& b) {
  const Expr product = widened({b, matrix_product(b, node.input(0), node.input(1))});
  return like_input(node, tanh_gelu(plus_optional(product, node, 2)));
}

}  // namespace

Operators microsoft_layer_operators() {
  return {
      {"BiasAdd", 1, bias_add},
      {"BiasGelu", 1, biased<gelu>},
      {"BiasSplitGelu", 1, bias_split_gelu},
      {"EmbedLayerNormalization", 1, embed_layer_normalization},
      {"FastGelu", 1, biased<tanh_gelu>},
      {"FusedGemm", 1, fused_gemm},
      {"FusedMatMul", 1, fused_matmul},
      {"Gelu", 1, biased<gelu>},
      {"GemmFastGelu", 1, gemm_fast_gelu},
      {"QuickGelu", 1, quick_gelu},
      {"SkipLayerNormalization", 1, skip_layer_normalization},
      {"SkipSimplifiedLayerNormalization", 1, skip_simplified_layer_normalization},
      {"TransposeMatMul", 1, fused_matmul},
  };
}

}  // namespace kiln::onnx
