#pragma once

#include "targets/cpu/layout.h"
#include "targets/cpu/program_builder.h"

namespace kiln::cpu {

// Chooses the algorithm and the layouts for a Fused node, adds its steps, and returns its results.
std::vector<View> lower_fused(const Node& node, std::vector<View> inputs, Layout& layout,
                              ProgramBuilder& steps);

}  // namespace kiln::cpu
