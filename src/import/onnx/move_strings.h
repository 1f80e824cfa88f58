#pragma once

#include "import/onnx/registry.h"

namespace kiln::onnx {

// Imports `node` as `op`. If that only moves elements, and they are strings, it is given their
// spans, so that no such operator needs to know about strings.
Items import_moving_strings(const Operator& op, const Node& node, Builder& b);

}  // namespace kiln::onnx
