#pragma once

#include "targets/common/fusion.h"
#include "targets/common/program_builder.h"

// Copies that make a kernel's lanes neighbours in memory.
namespace kiln::cpu {

// An operand that only gathers read, with lanes that share their indices but lie far apart along
// `axis`; or null.
Value gathered_across(const Fusion& fusion, int axis);

// A copy with `axis` innermost, which takes no time or memory in runs where `is_taken` is 0.
View transposed_if(ProgramBuilder& steps, const View& view, int axis, const Dim& is_taken);

}  // namespace kiln::cpu
