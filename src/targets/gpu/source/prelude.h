#pragma once

#include <string>

#include "targets/gpu/device.h"

namespace kiln::gpu {

// The types, macros and functions in which OpenCL C and CUDA differ, so that one text serves both.
// On CUDA it adds what the tensor cores need. On OpenCL, SHUFFLE_XOR is there only if it
// `shuffles`.
std::string prelude(const Machine& machine, bool shuffles = false);

}  // namespace kiln::gpu
