#pragma once

#include "targets/cpu/code/val.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

// The same bits as narrow(), by the processor's own conversion to f16 where it has one.
Val narrow_on(const Machine& machine, Val x, DType stored);

}  // namespace kiln::cpu
