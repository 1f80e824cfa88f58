#pragma once

#include "compose/trees.h"
#include "import/onnx/node.h"

namespace kiln::onnx::ml {

// The floats of attribute `name`, or the tensor in `name`_as_tensor. Empty if there is neither.
std::vector<double> reals_or_tensor(const Node& node, const std::string& name);

// Those of TreeEnsembleClassifier or TreeEnsembleRegressor, whose nodes have ids. The attributes of
// their votes start with `prefix`.
Trees trees_by_id(const Node& node, const std::string& prefix, int64_t targets);

// Those of TreeEnsemble, which lists its branches and its leaves apart.
Trees trees_by_position(const Node& node);

}  // namespace kiln::onnx::ml
