#pragma once

#include <string>
#include <unordered_map>

#include "ir/type.h"

namespace kiln {

// Numbers the distinct sizes of a stage. Its layers repeat them, so working out each once makes a
// run at new sizes cheap.
class DimTable {
 public:
  int add(const Dim& dim);
  const Shape& dims() const { return dims_; }  // by number

 private:
  Shape dims_;
  std::unordered_map<int64_t, int> constants_;
  std::unordered_map<std::string, int> spellings_;
};

}  // namespace kiln
