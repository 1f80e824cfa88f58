#pragma once

#include <cstdint>
#include <string_view>

namespace kiln {

std::string_view environment_text(const char* name);  // empty if it is not set

// Gives `fallback` if the variable is not set, or is empty. Throws unless it is from 0 to `max`.
uint32_t environment_number(const char* name, uint32_t fallback, uint32_t max = UINT32_MAX);

}  // namespace kiln
