#pragma once

#include "import/common/source.h"
#include "import/onnx/proto.h"

namespace kiln::onnx {

// Marks the sizes of those inputs to which the graph appends, as a decoder does to its past. They
// are 0 in its first run.
void mark_pasts(const proto::Graph& graph, std::vector<Port>& inputs);

}  // namespace kiln::onnx
