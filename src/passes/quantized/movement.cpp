#include <algorithm>

#include "ops/constant.h"
#include "ops/indexing.h"
#include "ops/integer_ops.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "passes/quantized/quantized.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

// Whether a Quantize or a Dequantize has 8-bit values, with one scale and zero point for all.
bool is_per_tensor(const Node& node) {
  return is_byte(node.input(2).dtype()) && element_count(node.input(1).shape()) == 1 &&
         element_count(node.input(2).shape()) == 1;
}

bool is_liftable(const Node& node) {
  return node.as<Quantize>() && is_per_tensor(node) && scalar_of(node.input(1));
}

// The same conversion as such a node makes, of `x`.
Value convert_like(Builder& b, const Node& node, Value x) {
  const Shape ones(x.rank(), 1);
  return b.add(node.op(), {x, rules::reshaped(b, node.input(1), ones),
                           rules::reshaped(b, node.input(2), ones)});
}

// A window with nothing but padding under it gives an infinity, for which no integer stands.
bool always_meets_input(const Window& window, const Shape& input) {
  return std::ranges::all_of(all_axes(window.rank()), [&](int axis) {
    const int64_t padding =
        std::max(window.pad_before[axis].upper(), window.pad_after[axis].upper());
    return padding == 0 ||
           (window.dilation[axis] == 1 && padding < window.size[axis] && input[axis + 2] != 0);
  });
}

// Whether each element of the result is one of input 0, chosen in a way that `scale` leaves alone.
bool picks_elements(const Node& node, Value scale) {
  if (const auto* pool = node.as<Pool>()) {
    return pool->reduction == Reduction::Max && scalar_of(scale) > 0 &&
           always_meets_input(pool->window, node.input(0).shape());
  }
  if (const auto* resize = node.as<Resize>()) return !resize->weighted;
  return node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() || node.as<Broadcast>() ||
         node.as<Gather>();
}

}  // namespace

Value sink_dequantize(Node& node, Builder& b) {
  if (node.inputs().empty() || !node.input(0).made_by<Dequantize>()) return {};
  const Node& dequantize = *node.input(0).node();
  if (!is_per_tensor(dequantize)) return {};
  Values inputs = node.inputs();
  if (node.as<Concat>()) {
    // A Quantize is better lifted, into the kernels that make the parts.
    const Value whole = node.output();
    if (whole.use_count() == 1 && !whole.is_output() && is_liftable(*whole.users()[0])) return {};
    for (Value& part : inputs) {
      if (!part.made_by<Dequantize>() || part.node()->input(1) != dequantize.input(1) ||
          part.node()->input(2) != dequantize.input(2)) {
        return {};
      }
      part = part.node()->input(0);
    }
  } else {
    if (!picks_elements(node, dequantize.input(1))) return {};
    inputs[0] = dequantize.input(0);
  }
  return convert_like(b, dequantize, b.add(node.op(), inputs));
}

Value lift_quantize(Node& node, Builder& b) {
  if (!is_liftable(node)) return {};
  const Node* maker = node.input(0).node();
  if (maker == nullptr || node.input(0).use_count() != 1) return {};
  if (!maker->as<Concat>() && !maker->as<Pad>() && !maker->as<Reshape>() &&
      !maker->as<Transpose>()) {
    return {};
  }
  Values inputs;
  for (const Value input : maker->inputs()) inputs.push_back(convert_like(b, node, input));
  return b.add(maker->op(), inputs);
}

}  // namespace kiln
