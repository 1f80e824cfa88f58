#pragma once

#include <functional>
#include <vector>

namespace kiln {

// `thread` is below the number of threads, and is that of no other job at the time.
using Job = std::function<void(int thread)>;
using Jobs = std::vector<Job>;

// Runs the jobs of a compilation on up to `threads` threads, starting them in order, and destroys
// each when it is done. They count towards the caller's memory limit. The first exception keeps
// further jobs from starting, and is thrown here.
void parallel_for(Jobs jobs, int threads);

}  // namespace kiln
