#pragma once

#include <nanobind/nanobind.h>

namespace graphkiln {

// The graph builder, and custom operators whose callbacks are Python's.
void bind_graph(nanobind::module_& m);

}  // namespace graphkiln
