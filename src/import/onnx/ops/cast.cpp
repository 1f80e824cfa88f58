#include <cmath>

#include "base/small_float.h"
#include "compose/bits.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"
#include "ops/strings.h"

namespace kiln::onnx {
namespace {

// This works on the bits of f32, since the lowest power is a denormal, which some GPUs flush.
Expr to_power_of_two(const Node& node, const Expr& x) {
  constexpr int kOne = 1 << 23;  // in the exponent
  constexpr int kLowest = kOne / 2;
  constexpr int kInfinity = 255 * kOne;
  constexpr int kNan = 255;
  // What carries a fraction into the exponent if it is to round up.
  const int carry =
      node.choice<int>("round_mode", {{"up", kOne - 1}, {"down", 0}, {"nearest", kOne / 2}});
  const Expr bits = bitcast(x.cast(DType::F32), DType::U32) & INT32_MAX;
  // Among denormals, the fraction is what lies below the lowest power's bit.
  const Expr normal = select(bits < kOne, 2 * (max(bits, kLowest) - kLowest), bits);
  const Expr exponent = shift_right(normal + carry, 23);
  const Expr code = node.flag("saturate", true)
                        ? select(bits > kInfinity, kNan, min(exponent, kNan - 1))
                        : select(bits < kLowest, kNan, min(exponent, kNan));
  return bitcast(code.cast(DType::U8), DType::F8E8M0);
}

Expr to_small_float(const Node& node, const Expr& x, DType to) {
  const SmallFloat& format = small_float(to);
  if (format.is_power_of_two()) return to_power_of_two(node, x);
  // One without a NaN has nothing to overflow to.
  if (!format.nan || !node.flag("saturate", true)) return x.cast(to);
  const Expr real = x.dtype() == DType::F64 ? x : x.cast(DType::F32);
  const Expr bounded = clamp(real, -format.limit(), format.limit());
  if (format.has_negative_zero() || node.opset() >= 24) return bounded.cast(to);
  // Until then, an infinity became the NaN of these types.
  return select(equal(abs(real), HUGE_VAL), real, bounded).cast(to);
}

// Strings are first read as the widest numbers of the wanted kind.
Value numbers_for(const Node& node, Builder& b, DType to) {
  if (!node.item(0).is_strings()) return node.input(0);
  const auto [spans, pool] = node.strings(0);
  const DType wide = is_float(to) ? DType::F64 : to == DType::U64 ? to : DType::I64;
  return b.add(ParseNumbers{wide}, {spans, pool});
}

Item to_strings(const Node& node, Builder& b) {
  if (node.item(0).is_strings()) return node.item(0);
  const Value x = node.input(0);
  const Value numbers = is_storage_only(x.dtype()) ? b.cast(x, DType::F32) : x;
  const Values results = b.add_multi(FormatNumbers{new_pool_size(b)}, {numbers});
  return Strings{results[0], results[1]};
}

Value convert(const Node& node, Builder& b, DType to) {
  const Expr x(b, numbers_for(node, b, to));
  if (x.dtype() == to || !is_storage_only(to)) return b.cast(x, to);
  if (is_float(to)) return to_small_float(node, x, to);
  if (!is_float(x.dtype())) return x.cast(to);
  // The specification leaves a float that is out of range undefined. Its reference gives 0.
  const Expr whole = x.cast(DType::I32);
  const Expr wrapped = whole.cast(to);
  return select(equal(wrapped.cast(DType::I32), whole), wrapped, 0);
}

Value cast_by_name(const Node& node, Builder& b) {
  return convert(node, b, to_dtype(node.text("to")));
}

Items cast(const Node& node, Builder& b) {
  const int64_t to = node.integer("to");
  return {to == kStringType ? to_strings(node, b) : convert(node, b, to_dtype(to))};
}

Items cast_like(const Node& node, Builder& b) {
  return {node.item(1).is_strings() ? to_strings(node, b)
                                    : convert(node, b, node.input(1).dtype())};
}

Value bit_cast(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const DType to = to_dtype(node.integer("to"));
  // Any bit that is set makes a true.
  return to == DType::Bool ? bitcast(x, DType::U8).cast(to) : bitcast(x, to);
}

}  // namespace

Operators cast_operators() {
  return {
      {"BitCast", 26, bit_cast},
      {"Cast", 1, cast_by_name},
      {"Cast", 6, cast},
      {"CastLike", 15, cast_like},
  };
}

}  // namespace kiln::onnx
