#pragma once

#include <string>
#include <vector>

#include "cli/npy.h"
#include "graphkiln/value.h"

namespace kiln::cli {

struct Array {
  std::string name;
  Elements elements;
  bool in_sequence = false;  // with the other arrays of its name
};

using Arrays = std::vector<Array>;

// Neither copies numbers. The values are views, so the arrays must outlive them.
// A sequence "y" becomes the arrays "y.0", "y.1" and so on, and an absent optional none. A map "y"
// becomes its values "y" and its keys "y.keys".
graphkiln::Values to_values(const Arrays& arrays);
Arrays to_arrays(const graphkiln::Values& values);

const Sizes& sizes_of(const Elements& elements);
std::string type_text(const Elements& elements);  // string[2, 3]

// The position of the element at `index` in row-major order.
Sizes unravel(int64_t index, const Sizes& sizes);

std::string element_text(const Elements& elements, int64_t index);  // exact for an integer

}  // namespace kiln::cli
