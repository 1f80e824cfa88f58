#pragma once

#include "graphkiln/graph.h"
#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

// Where the graph builder and custom operators meet the ONNX importer.
namespace graphkiln {

struct detail::GraphAccess {
  // For a composition, whose tensors are used after its callback has returned: it copies them.
  static Graph body();
  static kiln::onnx::proto::Model model(const Graph& graph);  // throws for a subgraph
};

TensorType to_public(const kiln::Type& type);

kiln::onnx::CustomOperators::key_type key_of(const CustomOp& op);
kiln::onnx::CustomOperators to_internal(const std::vector<CustomOp>& operators);

}  // namespace graphkiln
