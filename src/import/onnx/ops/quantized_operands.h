#pragma once

#include "compose/quantization.h"
#include "import/onnx/node.h"

// How quantised operators read their scales and zero points.
namespace kiln::onnx {

// The node's input `index`, shaped to broadcast against `x`. It has one element, or one for each
// position on `axis` of `x`, or else a shape that broadcasts already. If it is left out, it is 0
// of `dtype`, or an error without one.
Value parameter(const Node& node, Builder& b, size_t index, Value x, int64_t axis,
                std::optional<DType> dtype = {});

// The scale at input `index` and the zero point after it, for a whole tensor. `quants` is the type
// of a zero point that is left out.
Quantization whole_tensor(const Node& node, Builder& b, size_t index, DType quants);

// The order of the axes of input 0 that puts its channels second, given `channels_last`.
Axes channels_first(const Node& node);

}  // namespace kiln::onnx
