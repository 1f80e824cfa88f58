#pragma once

#include <string_view>
#include <vector>

namespace kiln::tf {

// Functions refer to a node's outputs by name, and files do not say in which order those come.
// Empty for an operator with one output, or with one list of them.
std::vector<std::string_view> output_names(std::string_view op);

}  // namespace kiln::tf
