#include <algorithm>
#include <cmath>

#include "ops/constant.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reordering.h"
#include "passes/rules/match.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

// Scaling weights that other nodes share makes a copy of them.
constexpr int64_t kMaxCopiedBytes = 1 << 16;
// How many reorderings may lie between padding and the window that takes it over.
constexpr size_t kMaxViews = 4;

// `weights` times one factor, or one for each position on `axis`, unless a product is not finite.
// This is a loop of its own because nearly every weight of a network passes through it.
std::optional<Tensor> scaled(const Tensor& weights, int axis, const Tensor& factors) {
  Tensor result(DType::F32, weights.sizes());
  const int64_t channels = factors.count();
  const int64_t run = channels == 1 ? weights.count() : row_major_strides(weights.sizes())[axis];
  const auto* from = weights.data<float>();
  const auto* const end = from + weights.count();
  auto* to = result.mutable_data<float>();
  int overflows = 0;
  while (from != end) {
    for (int64_t channel = 0; channel < channels; ++channel, from += run, to += run) {
      const float factor = factors.data<float>()[channel];
      for (int64_t i = 0; i < run; ++i) {
        to[i] = from[i] * factor;
        overflows |= static_cast<int>(!std::isfinite(to[i]));
      }
    }
  }
  return overflows == 0 ? std::optional(result) : std::nullopt;
}

// The convolution or matrix product `product`, made again with `scale` in its weights.
Value with_scaled_weights(Builder& b, Value product, Value scale) {
  const bool is_conv = product.made_by<Conv>() != nullptr;
  if (!is_conv && product.made_by<MatMul>() == nullptr) return {};
  if (product.use_count() != 1 || product.dtype() != DType::F32) return {};
  const Node& node = *product.node();
  const Tensor* weights = constant_of(node.input(1));
  if (weights == nullptr) return {};
  if (node.input(1).use_count() > 1 && weights->byte_count() > kMaxCopiedBytes) return {};

  const int last = product.rank() - 1;
  const Tensor& factors = *constant_of(scale);
  const bool is_per_channel = factors.sizes()[is_conv ? 1 : last] == factors.count();
  if (!is_per_channel || factors.count() == 0 || !spans(product.shape(), scale.shape())) return {};
  const auto new_weights = scaled(*weights, is_conv ? 0 : last, factors);
  return new_weights ? b.add(node.op(), {node.input(0), b.constant(*new_weights)}) : Value();
}

Value fold_scale(Node& node, Builder& b) {
  const auto scaling = with_constant(node, Fn::Mul);
  if (!scaling) return {};
  const auto [x, scale] = *scaling;
  const auto bias = sole_use_with_constant(x, Fn::Add);
  if (!bias) return with_scaled_weights(b, x, scale);
  if (!one_spans_other(bias->constant, scale)) return {};
  const Value product = with_scaled_weights(b, bias->operand, scale);
  if (!product) return {};
  return compute(b, Fn::Add, {product, compute(b, Fn::Mul, {bias->constant, scale})});
}

// If `x` is spatial padding with the identity of `reduction`, moves that into `window`, and returns
// the value without it. A channels-last model pads before it transposes, or adds an axis of size 1.
Value absorb_padding(Builder& b, Value x, Reduction reduction, Window& window) {
  Value padded = x;
  Values views;
  Axes order = all_axes(x.rank());  // the axis of `padded` for each of `x`
  while (const auto sources = views.size() < kMaxViews ? source_axes(padded) : std::nullopt) {
    for (int& axis : order) axis = axis == kNewAxis ? kNewAxis : (*sources)[axis];
    views.insert(views.begin(), padded);
    padded = padded.node()->input(0);
  }
  const auto* pad = padded.made_by<Pad>();
  if (pad == nullptr) return {};
  const Tensor* fill = constant_of(padded.node()->input(1));
  if (fill == nullptr || !same_bits(fill->reshaped({}), identity_of(reduction, x.dtype())))
    return {};

  for (int axis = 0; axis < padded.rank(); ++axis) {
    if (pad->before[axis] == 0 && pad->after[axis] == 0) continue;
    const auto spatial = std::find(order.begin() + 2, order.end(), axis) - order.begin() - 2;
    if (spatial == window.rank()) return {};
    window.pad_before[spatial] += pad->before[axis];
    window.pad_after[spatial] += pad->after[axis];
  }
  Value unpadded = padded.node()->input(0);
  for (const Value view : views) unpadded = reorder_like(b, view, unpadded);
  return unpadded;
}

Value fold_padding_into_conv(Node& node, Builder& b) {
  if (node.as<Conv>() == nullptr) return {};
  Conv conv = *node.as<Conv>();
  const Value x = absorb_padding(b, node.input(0), Reduction::Sum, conv.window);
  return x ? b.add(conv, {x, node.input(1)}) : Value();
}

Value fold_padding_into_pool(Node& node, Builder& b) {
  if (node.as<Pool>() == nullptr) return {};
  Pool pool = *node.as<Pool>();
  const Value x = absorb_padding(b, node.input(0), pool.reduction, pool.window);
  return x ? b.add(pool, {x}) : Value();
}

}  // namespace

Rules linear() { return {fold_scale, fold_padding_into_conv, fold_padding_into_pool}; }

}  // namespace kiln::rules
