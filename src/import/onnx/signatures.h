#pragma once

#include "import/onnx/proto.h"

namespace kiln::onnx {

// Importers read only what they know, and so would pass over a misspelt attribute or an input too
// many. This throws for those, if the operator is one of ONNX's own. It also gives each attribute
// the kind that the operator wants, where the one that it has stands for the same.
void conform_to_signature(proto::Node& node, int opset);

}  // namespace kiln::onnx
