#pragma once

#include "ir/tensor.h"

namespace kiln {

// An uninitialised tensor whose memory, if it is large, goes back to the system when it is freed.
Tensor allocate_weight(DType dtype, const Sizes& sizes);

}  // namespace kiln
