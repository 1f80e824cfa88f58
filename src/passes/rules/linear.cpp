#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "base/format.h"
#include "compose/math.h"
#include "ir/deferred.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reordering.h"
#include "passes/rules/match.h"
#include "passes/rules/rounding.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

// Scaling weights that other nodes share makes a copy of them.
constexpr int64_t kMaxCopiedBytes = 1 << 16;
// How many reorderings may lie between padding and the window that takes it over.
constexpr size_t kMaxViews = 4;
// A shift that is smaller than this beside the one before it would lose too many digits in their
// sum. It may be a guard, as in log((conv(x) + 1) + 1e-8).
constexpr double kMinShiftRatio = 0x1p-12;
// Shifts whose sum is smaller than this beside the first are a way to round: (y + 2^23) - 2^23.
constexpr double kMinSumRatio = 0x1p-8;
// A larger scale could make terms overflow whose sum does not.
constexpr double kMaxScale = 0x1p24;

double peak(const Tensor& tensor) {
  double largest = 0;
  for (const double x : tensor.doubles()) largest = std::max(largest, std::abs(x));
  return largest;
}

// Whether `value` is a convolution or a matrix product with one use, whose constant weights make
// its sums round. Arithmetic that follows it may then add as much rounding again.
bool is_rounded_product(Value value) {
  if (value.made_by<Conv>() == nullptr && value.made_by<MatMul>() == nullptr) return false;
  if (value.use_count() != 1 || value.dtype() != DType::F32) return false;
  const Tensor* weights = constant_of(value.node()->input(1));
  return weights != nullptr && !has_round_numbers(*weights);
}

// Whether `first` and `second` can be added in place of each in turn. They may cancel in single
// channels, since one that is dead has its bias for a batch norm's mean.
bool can_merge(const Expr& first, const Expr& second) {
  if (!one_spans_other(first, second)) return false;
  const Expr sum = first + second;
  const Expr survives = equal(second, 0) | (abs(second) >= abs(first) * kMinShiftRatio);
  return uniform_value(survives & is_finite(sum)) == 1 &&
         peak(*constant_of(sum)) >= kMinSumRatio * peak(*constant_of(first));
}

Value merge_biases(Node& node, Builder& b) {
  const auto second = with_constant(node, Fn::Add);
  const auto first = second ? sole_use_with_constant(second->operand, Fn::Add) : std::nullopt;
  if (!first || !is_rounded_product(first->operand) || feeds_step_or_pole(node)) return {};
  if (!can_merge({b, first->constant}, {b, second->constant})) return {};
  const Value bias = compute(b, Fn::Add, {first->constant, second->constant});
  return compute(b, Fn::Add, {first->operand, bias});
}

// The least magnitude of an f32 tensor's elements from `floor` on, and the greatest, which is a NaN
// if there is one. The bits of magnitudes are in their order, and make a loop that vectorises.
std::pair<double, double> magnitudes(const Tensor& tensor, float floor) {
  const Tensor range = remembered(format("magnitudes from {}", floor), {tensor}, [&] {
    const auto least_bits = std::bit_cast<int32_t>(floor);
    auto low = std::bit_cast<int32_t>(INFINITY);
    int32_t high = 0;
    all_pieces(tensor, [&](const Tensor& piece) {
      for (const float x : std::span(piece.data<float>(), piece.count())) {
        const int32_t bits = std::bit_cast<int32_t>(x) & INT32_MAX;
        low = std::min(low, bits >= least_bits ? bits : INT32_MAX);
        high = std::max(high, bits);
      }
      return true;
    });
    return Tensor::from_doubles(DType::F32, {2},
                                {std::bit_cast<float>(low), std::bit_cast<float>(high)});
  });
  return {range.data<float>()[0], range.data<float>()[1]};
}

// Whether no product of a weight and a factor can overflow, or lose a normal weight to underflow.
bool can_scale(const Tensor& weights, const Tensor& factors) {
  using Limits = std::numeric_limits<float>;
  const auto [least_weight, greatest_weight] = magnitudes(weights, Limits::min());
  const auto [least_factor, greatest_factor] = magnitudes(factors, Limits::denorm_min());
  return greatest_factor <= kMaxScale && greatest_weight * greatest_factor <= Limits::max() &&
         least_weight * least_factor >= Limits::min();
}

// The convolution or matrix product `product`, made again with `scale` in its weights.
Value with_scaled_weights(Builder& b, Value product, Value scale) {
  const Node& node = *product.node();
  const Tensor& weights = *constant_of(node.input(1));
  if (node.input(1).use_count() > 1 && weights.byte_count() > kMaxCopiedBytes) return {};

  const bool is_conv = node.as<Conv>() != nullptr;
  const int last = product.rank() - 1;
  const Tensor& factors = *constant_of(scale);
  const bool is_per_channel = factors.sizes()[is_conv ? 1 : last] == factors.count();
  if (!is_per_channel || factors.count() == 0 || !spans(product.shape(), scale.shape())) return {};
  if (!can_scale(weights, factors)) return {};
  Sizes sizes(weights.rank(), 1);
  sizes[is_conv ? 0 : last] = factors.count();
  const Tensor scaled = folded(Pointwise{Fn::Mul}, {weights, factors.reshaped(sizes)});
  return b.add(node.op(), {node.input(0), b.constant(scaled)});
}

Value fold_scale(Node& node, Builder& b) {
  const auto scaling = with_constant(node, Fn::Mul);
  if (!scaling) return {};
  const auto [x, scale] = *scaling;
  const auto biased = sole_use_with_constant(x, Fn::Add);
  if (!biased) return is_rounded_product(x) ? with_scaled_weights(b, x, scale) : Value();
  if (!is_rounded_product(biased->operand) || !one_spans_other(biased->constant, scale)) return {};
  // Where the bias cancels the sum, the two would be rounded apart: log((y + a) * c + 1e-8).
  if (feeds_step_or_pole(node)) return {};
  const Value bias = compute(b, Fn::Mul, {biased->constant, scale});
  if (!std::isfinite(peak(*constant_of(bias)))) return {};
  const Value product = with_scaled_weights(b, biased->operand, scale);
  return product ? compute(b, Fn::Add, {product, bias}) : Value();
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

Rules linear() {
  return {merge_biases, fold_scale, fold_padding_into_conv, fold_padding_into_pool};
}

}  // namespace kiln::rules
