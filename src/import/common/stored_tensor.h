#pragma once

#include <memory>
#include <string>

#include "ir/tensor.h"

namespace kiln {

class StoredElements;

// A well-formed tensor that graphkiln cannot hold is an error only if the outputs need it.
struct StoredTensor {
  std::string name;
  Tensor value;
  std::shared_ptr<const StoredElements> elements;  // instead of a value that is read on demand
  std::string refusal;                             // why there is neither

  Tensor get() const;  // throws the refusal, if any
};

}  // namespace kiln
