#pragma once

#include <set>

#include "import/tflite/lower.h"

namespace kiln::tflite {

// What a schedule comes to, with all the subgraphs that it calls.
struct Survey {
  std::set<std::pair<int, int>> variable_tensors;  // that it uses, by subgraph and index
  std::vector<int> initializers;  // the subgraphs that run once, before the first run
  bool assigns = false;           // whether a run may change a resource variable
};

// It throws one error for all the operators that are not supported.
Survey survey(const schema::Model& model, const Schedule& main);

}  // namespace kiln::tflite
