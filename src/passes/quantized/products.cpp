#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "ir/deferred.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/integer_ops.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/reordering.h"
#include "passes/quantized/quantized.h"
#include "passes/rules/match.h"
#include "passes/rules/rounding.h"

namespace kiln {
namespace {

using rules::compute;

// The greatest difference of two quantised values, and how many products of those an i32 can hold.
constexpr int kWidestStep = 255;
constexpr int64_t kMaxTerms = INT32_MAX / (kWidestStep * kWidestStep);

// An operand as (quants - zero_point) * scale. All three have one rank.
struct Operand {
  Value quants;
  Value zero_point;  // null if the quantised values are constant and centred
  Value scale;       // null in a product of integers
};

bool lies_within(const Tensor& tensor, int64_t lowest, int64_t highest) {
  return holds_throughout(
      format("lies within {} and {}", lowest, highest), tensor, [&](const Tensor& piece) {
        return std::ranges::all_of(piece.integers(),
                                   [&](int64_t x) { return lowest <= x && x <= highest; });
      });
}

bool fits(const Tensor& tensor, DType dtype) {
  return lies_within(tensor, lowest_integer(dtype), static_cast<int64_t>(highest_integer(dtype)));
}

// The quantised values that an i32 value was widened from, or null.
Value narrow_source(Value x) {
  const bool is_widened = x.made_by<Cast>() && is_byte(x.node()->input(0).dtype());
  return is_widened ? x.node()->input(0) : Value();
}

// The same for a zero point, which may have gained axes since.
Value narrow_zero_point(Builder& b, Value x) {
  if (!source_axes(x)) return narrow_source(x);
  const Value source = narrow_source(x.node()->input(0));
  return source ? reorder_like(b, x, source) : Value();
}

std::optional<Operand> match_centred(Builder& b, Value x) {
  // Small weights are folded during import.
  if (const Tensor* weights = constant_of(x)) {
    return lies_within(*weights, -kWidestStep, kWidestStep) ? std::optional(Operand{x})
                                                            : std::nullopt;
  }
  if (const Value quants = narrow_source(x))
    return Operand{quants, rules::scalar_like(b, quants, 0)};
  if (x.node() == nullptr || !rules::computes(*x.node(), Fn::Sub)) return std::nullopt;
  const Value quants = narrow_source(x.node()->input(0));
  if (!quants) return std::nullopt;
  Value zero_point = narrow_zero_point(b, x.node()->input(1));
  if (const Tensor* known = constant_of(x.node()->input(1));
      known && fits(*known, quants.dtype())) {
    zero_point = b.constant(evaluated(Cast{quants.dtype()}, {*known}));
  }
  if (!zero_point || zero_point.dtype() != quants.dtype()) return std::nullopt;
  return Operand{quants, zero_point};
}

std::optional<Operand> match(Builder& b, Value x) {
  if (source_axes(x)) {
    std::optional<Operand> operand = match(b, x.node()->input(0));
    if (!operand) return std::nullopt;
    for (Value* part : {&operand->quants, &operand->zero_point, &operand->scale}) {
      if (*part) *part = reorder_like(b, x, *part);
    }
    return operand;
  }
  std::optional<Operand> operand;
  if (x.dtype() == DType::I32) {
    operand = match_centred(b, x);
  } else if (x.made_by<Dequantize>() && is_byte(x.node()->input(0).dtype())) {
    operand = {x.node()->input(0), x.node()->input(2), x.node()->input(1)};
  }
  return operand && operand->quants.shape() == x.shape() ? operand : std::nullopt;
}

// Constant quantised values less their zero points, in the narrowest type that holds them.
Tensor centred(const Operand& weights) {
  Tensor quants = *constant_of(weights.quants);
  if (weights.zero_point && rules::uniform_value(weights.zero_point) != 0) {
    const Tensor zero_point = folded(Cast{DType::I16}, {*constant_of(weights.zero_point)});
    quants = folded(Pointwise{Fn::Sub}, {folded(Cast{DType::I16}, {quants}), zero_point});
  }
  if (quants.dtype() == DType::I8) return quants;
  return folded(Cast{fits(quants, DType::I8) ? DType::I8 : DType::I16}, {quants});
}

// An operand's zero point as a scalar, or null if it has several.
Value only_zero_point(Builder& b, const Operand& operand) {
  if (!operand.zero_point) return {};
  if (const std::optional<double> value = rules::uniform_value(operand.zero_point)) {
    return b.scalar(operand.quants.dtype(), *value);
  }
  if (element_count(operand.zero_point.shape()) != 1) return {};
  return rules::reshaped(b, operand.zero_point, {});
}

// The factor of each sum, or null if a scale changes along the depth.
Value scale_of_sums(Builder& b, const Node& product, Value left, Value right) {
  const int rank = left.rank();
  if (product.as<MatMul>()) {
    if (product.input(0).shape().back().upper() > kMaxTerms) return {};
    if (left.dim(rank - 1) != 1 || right.dim(rank - 2) != 1) return {};
    return compute(b, Fn::Mul, {left, right});
  }
  const Shape& weights = product.input(1).shape();
  if (element_count(Shape(weights.begin() + 1, weights.end())).upper() > kMaxTerms) return {};
  if (element_count(left.shape()) != 1 || element_count(right.shape()) != right.dim(0)) return {};
  Shape channels(rank, 1);
  channels[1] = right.dim(0);
  return compute(b, Fn::Mul, {left, rules::reshaped(b, right, channels)});
}

bool is_moderate(Value constant) {
  const Tensor* tensor = constant_of(constant);
  return tensor != nullptr &&
         std::ranges::all_of(tensor->doubles(), [](double x) { return std::abs(x) < 0x1p64; });
}

// Sums times a round `factor` are exact, so the graph as written decides each tie. Only a division
// by a power of two can move without changing that.
bool would_break_ties(Value factor, Value scale) {
  int exponent = 0;
  return rules::has_round_numbers(*constant_of(factor)) &&
         std::frexp(constant_of(scale)->doubles().front(), &exponent) != 0.5;
}

// `x / scale`, if `x` is a scaled sum, with any bias and bounds, that nothing else uses.
Value in_steps(Builder& b, Value x, Value scale) {
  const auto* op = x.made_by<Pointwise>();
  if (op == nullptr) return {};
  const auto step = rules::sole_use_with_constant(x, op->fn);
  if (!step) return {};
  Value operand;
  if (op->fn == Fn::Mul && step->operand.made_by<IntegerProduct>() &&
      !would_break_ties(step->constant, scale)) {
    operand = step->operand;
  }
  if (op->fn == Fn::Add || op->fn == Fn::Max || op->fn == Fn::Min) {
    operand = in_steps(b, step->operand, scale);
  }
  if (!operand) return {};
  const Value constant = compute(b, Fn::Div, {step->constant, scale});
  return is_moderate(constant) ? compute(b, op->fn, {operand, constant}) : Value();
}

}  // namespace

Value multiply_in_integers(Node& node, Builder& b) {
  if (!node.as<Conv>() && !node.as<MatMul>()) return {};
  const std::optional<Operand> left = match(b, node.input(0));
  const std::optional<Operand> right = left ? match(b, node.input(1)) : std::nullopt;
  if (!left || !right) return {};
  const Value scale = left->scale ? scale_of_sums(b, node, left->scale, right->scale) : Value();
  if (left->scale && !scale) return {};

  Values inputs{left->quants, right->quants, only_zero_point(b, *left)};
  if (constant_of(right->quants) && (!right->zero_point || constant_of(right->zero_point))) {
    inputs[1] = b.constant(centred(*right));
  } else {
    inputs.push_back(only_zero_point(b, *right));
  }
  if (std::ranges::count(inputs, Value()) > 0) return {};
  IntegerProduct product{.result = node.output().dtype()};
  if (const auto* conv = node.as<Conv>()) product.conv = *conv;
  const Value sums = b.add(product, inputs);
  return scale ? compute(b, Fn::Mul, {sums, scale}) : sums;
}

// It rounds differently from the graph as written, but no more than another order of summing would.
Value requantize_product(Node& node, Builder& b) {
  if (!node.as<Quantize>() || !is_byte(node.output().dtype())) return {};
  if (!(scalar_of(node.input(1)) > 0)) return {};
  const Value steps = in_steps(b, node.input(0), node.input(1));
  return steps ? b.add(QuantizeSteps{.may_be_nan = false}, {steps, node.input(2)}) : Value();
}

}  // namespace kiln
