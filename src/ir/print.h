#pragma once

#include <string>

#include "ir/graph.h"

namespace kiln {

std::string to_text(const Graph& graph);
std::string to_graphviz(const Graph& graph);

}  // namespace kiln
