#pragma once

#include "ops/builder.h"

namespace kiln {

// A rule that spells Quantize and Dequantize as pointwise ops, which then fuse like any others.
Value expand_quantized(Node& node, Builder& b);

}  // namespace kiln
