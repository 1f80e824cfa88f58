#pragma once

#include <string>

#include "graphkiln/model.h"

// For measuring accuracy. Like debug.h, this is exported but not installed.
namespace graphkiln::debug {

// A model that computes as a processor with AVX512-BF16 would in bf16, on any processor, slowly.
GRAPHKILN_API Model compile_emulating_bf16(const std::string& path);

}  // namespace graphkiln::debug
