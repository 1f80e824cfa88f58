#pragma once

#include "import/common/source.h"
#include "import/tflite/lower.h"

namespace kiln::tflite {

// The part of a model that its user runs.
struct Entry {
  Schedule schedule;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// Without a signature, it is the first subgraph, with the names and the order of its tensors.
Entry find_entry(const schema::Model& model, const Cut& cut);

}  // namespace kiln::tflite
