#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kiln {

// How many processors' worth of time the process's cgroups allow, rounded up, if they set a limit.
// It reads proc/ and sys/ under `root`.
std::optional<int> cpu_quota(const std::string& root = "");
// Likewise, how many bytes of memory.
std::optional<int64_t> memory_quota(const std::string& root = "");

int64_t available_memory();  // the machine's bytes, or that quota if it is less

}  // namespace kiln
