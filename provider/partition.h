#pragma once

#include <vector>

#include "provider/ort.h"

namespace kiln::provider {

using Partition = std::vector<const OrtNode*>;

// Groups the supported ones of `nodes`, which are in topological order, so that no path leaves a
// group and comes back to it.
std::vector<Partition> partition(const std::vector<Ort::ConstNode>& nodes,
                                 const std::vector<bool>& is_supported);

}  // namespace kiln::provider
