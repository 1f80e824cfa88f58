#pragma once

#include <vector>

namespace kiln {

// Logical processors, as the operating system numbers them, in ascending order.
using Processors = std::vector<int>;

Processors allowed_processors();  // by the calling thread's affinity mask

// The processors of each physical core, or nothing if the system does not tell.
std::vector<Processors> read_cores();

// How many cores these processors are on. One that is in none of `cores` counts as its own.
int count_cores(const Processors& processors, const std::vector<Processors>& cores);

}  // namespace kiln
