#pragma once

#include "import/onnx/registry.h"

namespace kiln::onnx {

// The operators that take or give maps.
Operators ml_map_operators();

}  // namespace kiln::onnx
