#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

// The few of `candidates` that are spelled most like `name`, quoted and listed for an error.
std::string nearest(std::string_view name, const std::vector<std::string_view>& candidates);

// The nearest, if `name` is within two slips of it.
std::optional<std::string_view> likely_meant(std::string_view name,
                                             const std::vector<std::string_view>& candidates);

}  // namespace kiln
