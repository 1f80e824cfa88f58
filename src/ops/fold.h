#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace kiln {

// What `op` gives for `inputs`, as one Constant or DimTensor op for each result, where that can be
// told now. It declines to make a tensor much larger than the inputs, or to work for long.
std::optional<std::vector<Op>> fold(const Op& op, const Values& inputs);

}  // namespace kiln
