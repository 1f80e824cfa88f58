#pragma once

#include "cli/arguments.h"
#include "cli/arrays.h"
#include "graphkiln/model.h"

namespace kiln::cli {

// Reads the files that were given, and generates the inputs that are left.
Arrays make_inputs(const std::vector<graphkiln::Port>& ports, const Arguments& arguments);

}  // namespace kiln::cli
