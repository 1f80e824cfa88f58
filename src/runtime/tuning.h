#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

// Picks one of the configs of a convolution or a matmul, or leaves that to the cost model. The
// layer is named by all that its speed depends on, and the likeliest configs come first.
using Tuning = std::function<std::optional<size_t>(const std::string& layer,
                                                   const std::vector<std::string>& configs)>;

}  // namespace kiln
