#pragma once

#include "runtime/target.h"
#include "targets/cpu/options.h"

namespace kiln::cpu {

Passes passes();
std::unique_ptr<Target> make_target(Options options);

}  // namespace kiln::cpu
