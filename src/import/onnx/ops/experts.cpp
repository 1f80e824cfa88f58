// Mixtures of experts. The tokens are sorted by expert, so that each expert multiplies just its own
// rows, and the weights of one without any are not read.
#include <algorithm>
#include <cmath>

#include "compose/bits.h"
#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/math.h"
#include "compose/quantization.h"
#include "compose/reductions.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"

namespace kiln::onnx {
namespace {

constexpr int64_t kMaxExperts = 1024;

// Where a node has the operands of one of the experts' layers. Each has the expert as its first
// axis.
struct Layer {
  std::string_view name;
  size_t weights;
  size_t bias;
  size_t scales = 0;  // these two are 0 unless the weights are quantised
  size_t zero_points = 0;
};

struct Operands {
  Layer first;
  Layer last;
  Layer linear;          // which a gate multiplies, unless it is fused into the first
  Value router_weights;  // or null, to weigh the experts by the softmax of the logits
  bool always_normalizes = false;
};

enum class Activation : uint8_t { Relu, SquaredRelu, Gelu, Silu, Identity, SwiGlu, GeGlu };

// How the gate and the linear part of a gated unit share the first layer's columns.
enum class Fusion : uint8_t { None, Interleaved, Halves };

Activation activation_of(const Node& node) {
  return node.choice<Activation>("activation_type", {{"relu", Activation::Relu},
                                                     {"relu2", Activation::SquaredRelu},
                                                     {"gelu", Activation::Gelu},
                                                     {"silu", Activation::Silu},
                                                     {"identity", Activation::Identity},
                                                     {"swiglu", Activation::SwiGlu},
                                                     {"geglu", Activation::GeGlu}});
}

bool is_gated(Activation activation) {
  return activation == Activation::SwiGlu || activation == Activation::GeGlu;
}

Fusion fusion_of(const Node& node) {
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  if (fusion < 0 || fusion > 2) fail("swiglu_fusion is {}, but must be 0, 1 or 2", fusion);
  return is_gated(activation_of(node)) ? static_cast<Fusion>(fusion) : Fusion::None;
}

Expr activate(Activation activation, const Expr& x) {
  switch (activation) {
    case Activation::Relu: return max(x, 0);
    case Activation::SquaredRelu: return max(x, 0) * max(x, 0);
    case Activation::Gelu:
    case Activation::GeGlu: return tanh_gelu(x);
    case Activation::Silu: return x * sigmoid(x);
    default: return x;
  }
}

Expr gated_unit(const Node& node, const Expr& gate, const Expr& linear) {
  const Activation activation = activation_of(node);
  if (activation != Activation::SwiGlu) return activate(activation, gate) * linear;
  const double limit = node.real("swiglu_limit", HUGE_VAL);
  const auto swish = [&](const Expr& x) {
    return x * sigmoid(x * node.real("activation_alpha", 1));
  };
  const Expr opening = node.flag("swiglu_limit_after_activation") ? min(swish(gate), limit)
                                                                  : swish(min(gate, limit));
  return opening * (clamp(linear, -limit, limit) + node.real("activation_beta", 0));
}

// The elements of an i64 vector as sizes from 0 to `most`.
Shape as_sizes(Builder& b, Value x, const Dim& most) {
  if (const Tensor* known = constant_of(x)) return to_shape(known->integers());
  Shape sizes(x.dim(0).constant());
  for (Dim& size : sizes)
    size = b.new_symbol("routed", 0, std::clamp<int64_t>(most.upper(), 1, kMaxSize));
  b.add_multi(Bind{sizes}, {x});
  return sizes;
}

// Their length is fixed, so that the experts' weights are constants.
Expr as_rows(Builder& b, Value tokens) {
  const Value rows = flatten(b, tokens, resolve_axis(-1, tokens.rank()));
  return widened({b, b.reshape(rows, {rows.dim(0), b.known(rows.dim(1))})});
}

class Mixture {
 public:
  Mixture(const Node& node, Builder& b, const Operands& operands)
      : node_(node),
        b_(b),
        operands_(operands),
        tokens_(as_rows(b, node.input(0))),
        experts_(b.known(operand(operands.first.weights).dim(0))) {
    if (node.flag("use_sparse_mixer")) fail("\"use_sparse_mixer\" is not supported");
    if (experts_ < 1 || experts_ > kMaxExperts)
      fail("there are {} experts, but there must be from 1 to {}", experts_, kMaxExperts);
    const bool has_linear = node.has_input(operands.linear.weights);
    if (has_linear && fusion_of(node) != Fusion::None) fail("a fused gated unit takes no fc3");
    if (!has_linear && fusion_of(node) == Fusion::None && is_gated(activation_of(node)))
      fail("a gated unit needs either fc3 or \"swiglu_fusion\"");
  }

  Value build() const {
    const Chosen routes = route();
    const Expr results = through_experts(routes.positions);
    const Expr mixed = sum(results * unsqueeze(b_, routes.values, {2}), {1});
    return mixed.reshape(node_.input(0).shape()).cast(node_.input(0).dtype());
  }

 private:
  Value operand(size_t index) const {
    if (node_.input(index).rank() < 2) {
      fail("\"{}\" has shape {}, but needs a part for each expert", node_.input_name(index),
           to_string(node_.input(index).shape()));
    }
    return node_.input(index);
  }

  // Its shape is `shape`, in any arrangement.
  Expr part(size_t index, int64_t expert, const Shape& shape) const {
    const Value all = b_.reshape(operand(index), joined({experts_}, shape));
    return Expr(b_, b_.slice(all, 0, expert, 1)).reshape(shape);
  }

  // The experts of each token, and their weights, as [tokens, k].
  Chosen route() const {
    const auto by_token = [&](std::string_view what, Value x) {
      require_shape(b_, what, x, {tokens_.dim(0), experts_});
      return widened({b_, x});
    };
    const Expr logits = by_token("router_probs", node_.input(1));
    const int64_t k = node_.integer("k", 1);
    if (k < 1) fail("k is {}, but must be positive", k);
    // Of equal logits, ONNX Runtime takes the last.
    const Expr from_last(b_, top_k(b_, reverse(b_, logits, 1), 1, k, /*largest=*/true).positions);
    const Expr chosen = Dim(experts_ - 1) - from_last;
    const Value all = operands_.router_weights
                          ? by_token("router_weights", operands_.router_weights)
                          : softmax(logits, {1});
    const Expr weights(b_, take_along(b_, all, chosen, 1));
    if (!operands_.always_normalizes && !node_.flag("normalize_routing_weights"))
      return {weights, chosen};
    const Expr total = sum(weights, {1});
    return {select(equal(total, 0), 0, weights / total), chosen};
  }

  // What each of the `chosen` experts makes of its token, as [tokens, k, hidden].
  Expr through_experts(Value chosen) const {
    const Expr routes(b_, as_vector(b_, chosen));
    const Dim& total = routes.dim(0);
    const Expr order(b_, top_k(b_, routes, 0, total, /*largest=*/false).positions);
    const Value rows = take(b_, tokens_, order / chosen.dim(1), 0);

    const Expr is_own = equal(routes.reshape({1, total}), positions(b_, experts_, 0, 2));
    const Value counts = as_vector(b_, sum(is_own.cast(DType::I64), {1}));
    const Shape starts =
        as_sizes(b_, cumulate(b_, Reduction::Sum, counts, 0, {.exclusive = true}), total);
    const Shape sizes = as_sizes(b_, counts, tokens_.dim(0));
    Values results;
    for (int64_t expert = 0; expert < experts_; ++expert)
      results.push_back(
          feed_forward({b_, b_.slice(rows, 0, starts[expert], sizes[expert])}, expert));

    const Value places = scatter_along(b_, order, order, b_.iota(total), 0);
    return {b_, take(b_, b_.concat(results, 0), b_.reshape(places, chosen.shape()), 0)};
  }

  Expr feed_forward(const Expr& x, int64_t expert) const {
    return dense(operands_.last, hidden_units(x, expert), expert, x.dim(1));
  }

  Expr hidden_units(const Expr& x, int64_t expert) const {
    const Dim width = inner_width();
    const Fusion fusion = fusion_of(node_);
    const Expr y = dense(operands_.first, x, expert, fusion == Fusion::None ? width : 2 * width);
    const auto columns = [&](const Dim& first, int64_t step) {
      return Expr(b_, b_.slice(y, 1, first, width, step));
    };
    if (fusion == Fusion::Interleaved) return gated_unit(node_, columns(0, 2), columns(1, 2));
    if (fusion == Fusion::Halves) return gated_unit(node_, columns(0, 1), columns(width, 1));
    if (!node_.has_input(operands_.linear.weights)) return activate(activation_of(node_), y);
    return gated_unit(node_, y, dense(operands_.linear, x, expert, width));
  }

  // Older files state the last two axes of float weights the wrong way round.
  Dim inner_width() const {
    const Layer& last = operands_.last;
    const Dim stored =
        floor_div(element_count(operand(last.weights).shape()), max(tokens_.dim(1) * experts_, 1));
    return last.scales == 0 ? stored : stored * (8 / bits_of(last));
  }

  Expr dense(const Layer& layer, const Expr& x, int64_t expert, const Dim& columns) const {
    const Shape shape{columns, x.dim(1)};
    const Expr weights = layer.scales == 0 ? widened(part(layer.weights, expert, shape))
                                           : dequantized(layer, expert, shape);
    const Expr y(b_, b_.matmul(x, transpose_matrices(b_, weights)));
    return node_.has_input(layer.bias) ? y + widened(part(layer.bias, expert, {columns})) : y;
  }

  int bits_of(const Layer& layer) const {
    const int64_t bits = node_.integer(format("{}_expert_weight_bits", layer.name),
                                       node_.integer("expert_weight_bits", 4));
    if (bits != 2 && bits != 4 && bits != 8)
      fail("the weights of {} have {} bits, but only 2, 4 and 8 are supported", layer.name, bits);
    return static_cast<int>(bits);
  }

  // An expert's matrix of `shape`, whose rows each fill whole bytes.
  Expr unpacked(size_t index, int64_t expert, const Shape& shape, int bits) const {
    const Expr bytes = part(index, expert, {shape[0], ceil_div(shape[1] * bits, 8)});
    if (bytes.dtype() != DType::U8)
      fail("\"{}\" must be u8, but is {}", node_.input_name(index), name(bytes.dtype()));
    return {b_, b_.slice(split_bytes(bytes, bits), 1, 0, shape[1])};
  }

  // The last block of a row may be short.
  int64_t block_size(int64_t depth) const {
    const int64_t stated = node_.integer("block_size", 0);
    return stated > 0 ? std::min(stated, depth) : depth;
  }

  Expr dequantized(const Layer& layer, int64_t expert, const Shape& shape) const {
    const int bits = bits_of(layer);
    const Dim& columns = shape[0];
    require_shape(b_, format("\"{}\"", node_.input_name(layer.weights)), operand(layer.weights),
                  {experts_, columns, ceil_div(shape[1] * bits, 8)});
    const bool has_blocks = operand(layer.scales).rank() == 3;
    const int64_t depth = b_.known(shape[1]);
    const int64_t block = has_blocks ? block_size(depth) : depth;
    const Dim blocks = ceil_div(Dim(depth), std::max<int64_t>(block, 1));
    if (has_blocks) {
      require_shape(b_, format("\"{}\"", node_.input_name(layer.scales)), operand(layer.scales),
                    {experts_, columns, blocks});
    }
    const Shape by_block{columns, blocks, 1};
    Quantization q{part(layer.scales, expert, by_block), b_.scalar(DType::U8, 1 << (bits - 1))};
    if (node_.has_input(layer.zero_points)) {
      const Shape packed = has_blocks ? Shape{columns, blocks} : Shape{1, columns};
      q.zero_point = unpacked(layer.zero_points, expert, packed, bits).reshape(by_block);
    }
    const Shape padded{columns, blocks * block};
    const Expr quants(b_, b_.pad(unpacked(layer.weights, expert, shape, bits), {0, 0},
                                 {0, padded[1] - depth}, b_.scalar(DType::U8, 0)));
    const Expr weights = dequantize(quants.reshape({columns, blocks, block}), q).reshape(padded);
    return {b_, b_.slice(weights, 1, 0, depth)};
  }

  const Node& node_;
  Builder& b_;
  Operands operands_;
  Expr tokens_;  // [tokens, hidden]
  int64_t experts_;
};

Value moe(const Node& node, Builder& b) {
  return Mixture(node, b, {{"fc1", 2, 3}, {"fc2", 4, 5}, {"fc3", 6, 7}}).build();
}

// ONNX Runtime's CPU has no fc3, and just one kind of gated unit.
bool is_only_for_gpus(const Node& node) {
  const Activation activation = activation_of(node);
  return node.has_input(8) || fusion_of(node) == Fusion::Halves ||
         activation == Activation::GeGlu || activation == Activation::SquaredRelu;
}

// By default, the weights are laid out for whichever of ONNX Runtime's providers the file was made
// for. That is the plain layout only on its CPU.
bool may_be_prepacked(const Node& node) {
  const int64_t stated = node.integer("weights_prepacked", -1);
  return stated == -1 ? is_only_for_gpus(node) : stated != 0;
}

Value qmoe(const Node& node, Builder& b) {
  if (const std::string type = node.text("quant_type", "int"); type != "int")
    fail(R"(quant_type is "{}", but only "int" is supported)", type);
  if (may_be_prepacked(node)) {
    fail(
        "weights that may be prepacked for a GPU are not supported; export the model for the CPU, "
        "or with weights_prepacked=0");
  }
  // ONNX Runtime's CPU heeds `normalize_routing_weights` only along with `router_weights`.
  const bool always_normalizes = !node.has_input(14) && !is_only_for_gpus(node);
  return Mixture(node, b,
                 {{"fc1", 2, 4, 3, 11},
                  {"fc2", 5, 7, 6, 12},
                  {"fc3", 8, 10, 9, 13},
                  optional_input(node, 14),
                  always_normalizes})
      .build();
}

}  // namespace

Operators microsoft_expert_operators() { return {{"MoE", 1, moe}, {"QMoE", 1, qmoe}}; }

}  // namespace kiln::onnx
