#pragma once

#include <string>

#include "ir/tensor.h"

namespace kiln {

struct StringTensor;

// A well-formed tensor that graphkiln cannot hold is an error only if the outputs need it.
struct StoredTensor {
  std::string name;
  Tensor value;                                 // deferred, if it is large
  std::string refusal;                          // why there is no value
  std::shared_ptr<const StringTensor> strings;  // for those who can take them in its place

  Tensor get() const;  // throws the refusal, if any
};

}  // namespace kiln
