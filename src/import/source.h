#pragma once

#include <string>
#include <vector>

#include "ops/builder.h"

namespace kiln {

// An input or output, as the model declares it.
struct Port {
  std::string name;
  std::optional<DType> dtype;  // inputs always have one
  Facts::DeclaredShape shape;
};

// Tensor names at which to cut the model. Empty lists stand for the model's own.
struct Cut {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// A decoded model file, all of whose operators are supported. It owns its weights.
class Source {
 public:
  virtual ~Source() = default;

  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;

  // Builds what the outputs need. It is called again for each specialisation.
  virtual Values lower(Builder& b, const Values& inputs) const = 0;
};

}  // namespace kiln
