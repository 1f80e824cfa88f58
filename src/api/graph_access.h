#pragma once

#include "graphkiln/graph.h"
#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

// Where the graph builder and custom operators meet the ONNX importer.
namespace graphkiln {

struct detail::GraphAccess {
  static const kiln::onnx::proto::Model& model(const Graph& graph);  // throws for a subgraph
};

kiln::StoredTensor to_stored(const Tensor& tensor, std::string name = {});
TensorType to_public(const kiln::Type& type);

kiln::onnx::CustomOperators to_internal(const std::vector<CustomOp>& operators);

}  // namespace graphkiln
