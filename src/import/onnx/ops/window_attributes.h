#pragma once

#include "import/onnx/node.h"

// The attributes that convolutions and pools share.
namespace kiln::onnx {

enum class AutoPad : uint8_t { NotSet, SameUpper, SameLower, Valid };

AutoPad auto_pad(const Node& node);

// Of input 0, which must have some.
int spatial_rank(const Node& node);
Axes spatial_axes(const Node& node);

// A list of `count` numbers that are `least` or more, and by default all `least`.
Sizes window_numbers(const Node& node, std::string_view name, int count, int64_t least);

// `size` with the node's strides, dilations and `pads`. It has no padding under an `auto_pad`.
Window stated_window(const Node& node, Sizes size, int rank);

// The window that slides over an input of this shape, before `ceil_mode`.
Window read_window(const Node& node, Sizes size, const Shape& input);

// The window size of the weights, which must suit input 0 and any `kernel_shape`.
Sizes kernel_shape(const Node& node, Builder& b, Value weights);

int64_t group_count(const Node& node, std::string_view name = "group",
                    std::optional<int64_t> otherwise = 1);

}  // namespace kiln::onnx
