#pragma once

#include "import/common/source.h"
#include "targets/gpu/interop.h"

namespace kiln::driver {

// A plan's results as the caller sees them, none of which is packed. With an `interop`, they lie in
// its device's memory.
Flattened<Tensor> unpack(Flattened<Tensor> results, gpu::Interop* interop = nullptr);

}  // namespace kiln::driver
