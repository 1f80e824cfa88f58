#pragma once

// All of graphkiln's C++ API.
#include "graphkiln/device.h"    // IWYU pragma: export
#include "graphkiln/error.h"     // IWYU pragma: export
#include "graphkiln/graph.h"     // IWYU pragma: export
#include "graphkiln/model.h"     // IWYU pragma: export
#include "graphkiln/quantize.h"  // IWYU pragma: export
#include "graphkiln/session.h"   // IWYU pragma: export
#include "graphkiln/tensor.h"    // IWYU pragma: export
#include "graphkiln/value.h"     // IWYU pragma: export
