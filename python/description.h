#pragma once

#include <nanobind/nanobind.h>

namespace graphkiln {

// What an ONNX file says about itself, as graphkiln.onnxruntime._description reads it.
void bind_description(nanobind::module_& m);

}  // namespace graphkiln
