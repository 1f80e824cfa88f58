#pragma once

#include <string>
#include <vector>

#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

// What a node calls, and whether that is supported.
namespace kiln::onnx {

int opset_of(const proto::Node& node, const proto::Opsets& opsets);
std::string full_name(const proto::Node& node);  // after its domain, unless that is the default one

// The model's own definition of the node's operator, which comes before the registry's, or null.
const proto::Function* find_function(const proto::Model& model, const proto::Node& node);

// The user's, which comes after the model's and before the registry's, or null. It throws for one
// that a saved model lacks.
const CustomOperator* find_custom(const CustomOperators& custom, const proto::Node& node);

// Throws one Error that lists every operator without an importer, in `nodes`, their subgraphs and
// the functions that they call. It also refuses functions that cannot be inlined.
void check_operators(const std::vector<const proto::Node*>& nodes, const proto::Model& model,
                     const CustomOperators& custom);

}  // namespace kiln::onnx
