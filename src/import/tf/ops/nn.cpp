#include <cfloat>
#include <cmath>

#include "compose/normalization.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/tf/ops/layout.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// An input with a number for each position on `axis` of `x`, ready to meet it.
Expr per_channel(const Node& node, size_t index, const Expr& x, int axis) {
  Builder& b = x.builder();
  require_shape(b, format("input {}", index), node.input(index), {x.dim(axis)});
  return {b, place_at(b, b.cast(node.input(index), x.dtype()), axis, x.rank())};
}

// The results after the third are only for gradients.
Values fused_batch_norm(const Node& node, Builder& b) {
  const Value input = node.input(0);
  const Layout layout(node, b, input.rank() == 5 ? 3 : 2);
  const Expr x = widened(layout.channels_first(input));
  const auto parameter = [&](size_t index) { return per_channel(node, index, x, 1); };
  const auto like_input = [&](const Expr& y) { return layout.declared(y.cast(input.dtype())); };
  const double epsilon = node.real("epsilon", 1e-4);
  const Expr scale = parameter(1);
  const Expr offset = parameter(2);
  if (!node.flag("is_training", true)) {
    const Expr mean = parameter(3);
    return {like_input(batch_norm(x, scale, offset, mean, parameter(4), epsilon)),
            node.input(3),
            node.input(4),
            node.input(3),
            node.input(4),
            x.like(0)};
  }
  Axes axes = all_axes(x.rank());
  axes.erase(axes.begin() + 1);
  const Dim count = element_count(permuted(x.shape(), axes));
  const Standardized batch = standardize(x, axes, epsilon);
  const double factor = node.real("exponential_avg_factor", 1);
  const auto running = [&](const Expr& now, size_t index) -> Value {
    return (factor == 1 ? now : parameter(index) * (1 - factor) + now * factor).reshape({x.dim(1)});
  };
  return {like_input(batch.value * scale + offset),
          running(batch.mean, 3),
          running(batch.variance * count / max(count - 1, 1), 4),
          batch.mean.reshape({x.dim(1)}),
          batch.variance.reshape({x.dim(1)}),
          x.like(0)};
}

Value batch_norm_with_global_normalization(const Node& node, Builder& b) {
  const Layout layout(node, b, 2);
  const Expr x = layout.channels_first(node.input(0));
  const Expr mean = per_channel(node, 1, x, 1);
  const Expr variance = per_channel(node, 2, x, 1);
  const Expr offset = per_channel(node, 3, x, 1);
  const Expr scale =
      node.flag("scale_after_normalization") ? per_channel(node, 4, x, 1) : x.like(1);
  return layout.declared(
      batch_norm(x, scale, offset, mean, variance, node.real("variance_epsilon")));
}

Value lrn(const Node& node, Builder& b) {
  const Layout layout(node, b, 2);
  const int64_t radius = node.integer("depth_radius", 5);
  if (radius < 0 || radius > INT32_MAX)
    fail("depth_radius is {}, but must be from 0 to {}", radius, INT32_MAX);
  return layout.declared(local_response_norm(layout.channels_first(node.input(0)), 2 * radius + 1,
                                             node.real("bias", 1), node.real("alpha", 1),
                                             node.real("beta", 0.5)));
}

// 2 to the power of `bits`.
double level_count(int64_t bits, int64_t fewest, int64_t most) {
  if (bits < fewest || bits > most)
    fail("num_bits is {}, but must be from {} to {}", bits, fewest, most);
  return std::exp2(bits);
}

Expr round_half_up(const Expr& x) { return floor(x + 0.5); }

// The range is nudged, so that zero is one of the levels.
Expr fake_quant(const Node& node, const Expr& x, const Expr& low, const Expr& high) {
  const double first = node.flag("narrow_range") ? 1 : 0;
  const double last = level_count(node.integer("num_bits", 8), 2, 16) - 1;
  const Expr step = (high - low) / (last - first);
  const Expr inverse_step = (last - first) / (high - low);
  const Expr zero = round_half_up(clamp(first - low / step, first, last));
  const Expr bottom = (first - zero) * step;
  const Expr level = (clamp(x, bottom, (last - zero) * step) - bottom) * inverse_step;
  return round_half_up(level - round_half_up(-bottom * inverse_step)) * step;
}

Value fake_quant_args(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const double low = node.real("min", -6);
  const double high = node.real("max", 6);
  if (!(low < high)) fail("min is {}, but must be less than max, which is {}", low, high);
  return fake_quant(node, x, x.like(low), x.like(high));
}

// An end of a range: a scalar for axis -1, and otherwise one for each position on the axis.
Expr range_end(const Node& node, size_t index, const Expr& x, int axis) {
  Builder& b = x.builder();
  return axis == -1 ? Expr(b, as_scalar(b, node.input(index))) : per_channel(node, index, x, axis);
}

template <bool kPerChannel>
Value fake_quant_vars(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const int axis = kPerChannel ? resolve_axis(-1, x.rank()) : -1;
  const Expr low = range_end(node, 1, x, axis);
  const Expr high = range_end(node, 2, x, axis);
  return select(equal(low, 0) & equal(high, 0), 0, fake_quant(node, x, low, high));
}

// Zero stays where it is, and the end of the range that needs the larger step sets it.
Expr quantize_and_dequantize(const Node& node, Builder& b, int64_t bits, bool range_given) {
  const Expr x(b, node.input(0));
  const bool is_signed = node.flag("signed_input", true);
  const double count = level_count(bits, 1, is_signed ? 61 : 62);
  const double first = is_signed ? (node.flag("narrow_range") ? 1 : 0) - count / 2 : 0;
  const double last = (is_signed ? count / 2 : count) - 1;

  const int64_t given_axis = node.integer("axis", -1);
  const int axis = given_axis == -1 ? -1 : resolve_axis(given_axis, x.rank());
  Axes others = all_axes(x.rank());
  std::erase(others, axis);
  const Expr low = range_given ? range_end(node, 1, x, axis) : x.reduce(Reduction::Min, others);
  const Expr high = range_given ? range_end(node, 2, x, axis) : x.reduce(Reduction::Max, others);

  const double largest = x.dtype() == DType::F64   ? DBL_MAX
                         : x.dtype() == DType::F16 ? 65504
                                                   : 0x1.fep127;
  const Expr from_low = select(low * first > 0, first / low, largest);
  const Expr from_high = select(high * last > 0, last / high, largest);
  const Expr low_sets_it = from_low < from_high;
  const Expr step = select(low_sets_it, low / first, high / last);
  const Expr within = range_given ? clamp(x, select(low_sets_it, low, step * first),
                                          select(low_sets_it, step * last, high))
                                  : x;
  const Expr level = within * min(from_low, from_high);
  const bool half_up =
      node.choice<bool>("round_mode", {{"HALF_TO_EVEN", false}, {"HALF_UP", true}});
  return (half_up ? round_half_up(level) : round(level)) * step;
}

Value quantize_and_dequantize_v2(const Node& node, Builder& b) {
  return quantize_and_dequantize(node, b, node.integer("num_bits", 8), node.flag("range_given"));
}

Value quantize_and_dequantize_v3(const Node& node, Builder& b) {
  return quantize_and_dequantize(node, b, node.known_integer(b, 3), node.flag("range_given", true));
}

}  // namespace

Operators nn_operators() {
  return {
      {"BatchNormWithGlobalNormalization", batch_norm_with_global_normalization},
      {"FakeQuantWithMinMaxArgs", fake_quant_args},
      {"FakeQuantWithMinMaxVars", fake_quant_vars<false>},
      {"FakeQuantWithMinMaxVarsPerChannel", fake_quant_vars<true>},
      {"FusedBatchNorm", fused_batch_norm},
      {"FusedBatchNormV2", fused_batch_norm},
      {"FusedBatchNormV3", fused_batch_norm},
      {"LRN", lrn},
      {"QuantizeAndDequantizeV2", quantize_and_dequantize_v2},
      {"QuantizeAndDequantizeV3", quantize_and_dequantize_v3},
      {"QuantizeAndDequantizeV4", quantize_and_dequantize_v2},
  };
}

}  // namespace kiln::tf
