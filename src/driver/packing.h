#pragma once

#include "import/common/source.h"
#include "ops/copier.h"

namespace kiln::driver {

// A plan's results as the caller sees them, none of which is packed. Each stays on its side.
Flattened<Tensor> unpack(Flattened<Tensor> results, Copier& copier);

}  // namespace kiln::driver
