#pragma once

#include <string>
#include <vector>

#include "graphkiln/value.h"
#include "ir/tensor.h"

namespace kiln::cli {

struct Array {
  std::string name;
  Tensor tensor;
  bool in_sequence = false;  // with the other arrays of its name
};

using Arrays = std::vector<Array>;

// Neither copies the elements. The values are views, so the arrays must outlive them.
// A sequence "y" becomes the arrays "y.0", "y.1" and so on, and an absent optional none.
graphkiln::Values to_values(const Arrays& arrays);
Arrays to_arrays(const graphkiln::Values& values);

// The position of the element at `index` in row-major order.
Sizes unravel(int64_t index, const Sizes& sizes);

std::string element_text(const Tensor& tensor, int64_t index);  // exact for an integer

}  // namespace kiln::cli
