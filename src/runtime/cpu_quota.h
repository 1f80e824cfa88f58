#pragma once

#include <optional>
#include <string>

namespace kiln {

// How many processors' worth of time the process's cgroups allow, rounded up, if they set a limit.
// It reads proc/ and sys/ under `root`.
std::optional<int> cpu_quota(const std::string& root = "");

}  // namespace kiln
