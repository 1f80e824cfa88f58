// Quantisation, which TensorFlow describes by the range of real numbers that the levels cover.
#include <cfloat>
#include <cmath>

#include "compose/checks.h"
#include "compose/rounding.h"
#include "import/tf/ops/channels.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// 2 to the power of `bits`.
double level_count(int64_t bits, int64_t fewest, int64_t most) {
  if (bits < fewest || bits > most)
    fail("num_bits is {}, but must be from {} to {}", bits, fewest, most);
  return std::exp2(bits);
}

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

int range_axis(const Node& node, const Expr& x) {
  const int64_t axis = node.integer("axis", -1);
  return axis == -1 ? -1 : resolve_axis(axis, x.rank());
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

  const int axis = range_axis(node, x);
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

Value quantize_and_dequantize_v1(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return quantize_and_dequantize_v2(
      node.with_inputs({x, x.like(node.real("input_min", 0)), x.like(node.real("input_max", 0))}),
      b);
}

Value quantize_and_dequantize_v3(const Node& node, Builder& b) {
  return quantize_and_dequantize(node, b, node.known_integer(b, 3), node.flag("range_given", true));
}

enum class Mode : uint8_t {
  MinCombined,  // the first level is the start of the range
  MinFirst,     // the same, but the range is moved so that zero is a level
  Scaled,       // level 0 is zero
};

Mode mode_of(const Node& node) {
  return node.choice<Mode>("mode", {{"MIN_COMBINED", Mode::MinCombined},
                                    {"MIN_FIRST", Mode::MinFirst},
                                    {"SCALED", Mode::Scaled}});
}

struct Levels {
  double first;
  double last;

  double steps() const { return last - first; }
};

Levels levels_of(const Node& node, DType dtype) {
  const bool is_signed = dtype == DType::I8 || dtype == DType::I16 || dtype == DType::I32;
  if (!is_signed && dtype != DType::U8 && dtype != DType::U16)
    fail("{} is no quantised type", name(dtype));
  const double count = std::exp2(bit_width(dtype));
  const double first = is_signed ? -count / 2 : 0;
  const bool is_narrow = mode_of(node) == Mode::Scaled && node.flag("narrow_range");
  return {is_narrow ? first + 1 : first, first + count - 1};
}

Expr dequantized(const Expr& q, const Expr& low, const Expr& high, const Levels& levels,
                 Mode mode) {
  if (mode == Mode::Scaled) {
    return q *
           (levels.first >= 0 ? high / levels.last : max(low / levels.first, high / levels.last));
  }
  const Expr step = (high - low) / levels.steps();
  if (mode == Mode::MinCombined) return (q - levels.first) * step + low;
  const Expr start = select(equal(low, high), low, round_half_away(low / step) * step);
  return (start - levels.first * step) + q * step;
}

Value dequantize(const Node& node, Builder& b) {
  const Expr q = Expr(b, node.input(0)).cast(DType::F32);
  const int axis = range_axis(node, q);
  const Expr x = dequantized(q, range_end(node, 1, q, axis), range_end(node, 2, q, axis),
                             levels_of(node, node.input(0).dtype()), mode_of(node));
  return b.cast(x, node.dtype("dtype", DType::F32));
}

// Also gives the range that it used, which includes zero and has a least width.
Values quantize(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const int axis = range_axis(node, x);
  Expr low = range_end(node, 1, x, axis);
  Expr high = range_end(node, 2, x, axis);
  require_all(!(high < low), "max_range must not be less than min_range");
  const Expr width = max(max(abs(low), abs(high)), 1) * node.real("ensure_minimum_range", 0.01F);
  low = min(low, 0);
  high = max(max(high, low + width), 0);

  const Levels levels = levels_of(node, node.dtype("T"));
  const auto [first, last] = levels;
  const auto results = [&](const Expr& level) -> Values {
    const Shape ends = axis == -1 ? Shape() : Shape{x.dim(axis)};
    return {clamp(level, first, last).cast(node.dtype("T")), low.reshape(ends), high.reshape(ends)};
  };
  if (mode_of(node) == Mode::Scaled) {
    const Expr scale =
        min(select(low * first > 0, first / low, FLT_MAX), select(high > 0, last / high, FLT_MAX));
    low = first / scale;
    high = last / scale;
    const Expr level = clamp(x, low, high) * scale;
    const bool to_even =
        node.choice<bool>("round_mode", {{"HALF_AWAY_FROM_ZERO", false}, {"HALF_TO_EVEN", true}});
    return results(to_even ? round(level) : round_half_away(level));
  }
  const Expr scale = select(equal(low, high), 0, levels.steps() / (high - low));
  if (mode_of(node) == Mode::MinFirst)
    return results(round_half_away(x * scale) - (round_half_away(low * scale) - first));
  return results(round_half_away((clamp(x, low, high) - low) * scale + first));
}

}  // namespace

Operators quantization_operators() {
  return {
      {"Dequantize", dequantize},
      {"FakeQuantWithMinMaxArgs", fake_quant_args},
      {"FakeQuantWithMinMaxVars", fake_quant_vars<false>},
      {"FakeQuantWithMinMaxVarsPerChannel", fake_quant_vars<true>},
      {"QuantizeAndDequantize", quantize_and_dequantize_v1},
      {"QuantizeAndDequantizeV2", quantize_and_dequantize_v2},
      {"QuantizeAndDequantizeV3", quantize_and_dequantize_v3},
      {"QuantizeAndDequantizeV4", quantize_and_dequantize_v2},
      {"QuantizeV2", quantize},
  };
}

}  // namespace kiln::tf
