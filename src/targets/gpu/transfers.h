#pragma once

#include "targets/common/program.h"

namespace kiln::gpu {

// Adds the uploads and downloads that a program needs, in regions too. Afterwards kernels touch
// only Temporary and Constant buffers, and the host only Given and Constant ones. Uploads come
// before a stretch of kernels, and downloads after it. They are copies into and out of the arena:
// the tensor of a Given buffer may lie on the device too (see residency.h).
void add_transfers(Program& program);

}  // namespace kiln::gpu
