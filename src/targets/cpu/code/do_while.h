#pragma once

#include "targets/cpu/code/code.h"

namespace kiln::cpu {

// Runs `body`, and again for as long as the condition that it gives is true.
void do_while(Code& code, const std::function<Val()>& body);

}  // namespace kiln::cpu
