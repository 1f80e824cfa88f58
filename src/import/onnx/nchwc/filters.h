#pragma once

#include <optional>

#include "ir/tensor.h"

namespace kiln::onnx {

// Whether the stored f32 weights of NCHWc convolutions, each with a multiple of 16 output channels,
// are in blocks of 8 or of 16. There is no answer unless their values settle it, which
// random ones do not.
std::optional<int64_t> block_size_of_filters(const Tensors& filters);

}  // namespace kiln::onnx
