#pragma once

#include "targets/common/caches.h"
#include "targets/common/generator.h"
#include "targets/common/program.h"

namespace kiln {

// Turns a fused graph into steps, whose kernels `generator` writes. It takes the constants out of
// the graph. Those of the program may still be deferred.
Program lower(Graph& graph, Generator& generator, const Caches& caches = {});

}  // namespace kiln
