#pragma once

#include <string_view>
#include <vector>

#include "import/common/importer.h"
#include "import/tf/node.h"

// To add an operator, write its importer in a file under ops/ and list it in that file's table.
// A new file's table is declared below, and listed in registry.cpp. An operator that has several
// named outputs also needs a line in output_names.cpp.
namespace kiln::tf {

using Importer = BasicImporter<Node, Item>;

struct Operator {
  std::string_view name;
  Importer import;
};

using Operators = std::vector<Operator>;

Operators audio_operators();
Operators basic_operators();
Operators complex_operators();
Operators control_operators();
Operators diagonal_operators();
Operators fourier_operators();
Operators fused_operators();
Operators image_operators();
Operators indexing_operators();
Operators linalg_operators();
Operators list_operators();
Operators math_operators();
Operators movement_operators();
Operators nn_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators segment_operators();
Operators selection_operators();
Operators shape_operators();
Operators slice_operators();
Operators sparse_operators();
Operators suppression_operators();
Operators variable_operators();
Operators warp_operators();
Operators window_operators();

// For the nodes of other operators that have a complex type.
Operators complex_overloads();

const Operator* find_operator(std::string_view name);  // or null
std::vector<std::string_view> operator_names();        // sorted

const Operator* find_complex_overload(const proto::Node& node);  // or null

// Imports `node` as if its operator were `name`, for one that is defined by another.
Items import_as(std::string_view name, const Node& node, Builder& b);

}  // namespace kiln::tf
