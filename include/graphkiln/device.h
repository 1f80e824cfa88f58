#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graphkiln/export.h"

namespace graphkiln {

struct Device {
  std::string target;  // "cuda" or "opencl"
  int number;          // what Options::device takes, with that target
  std::string name;
  int64_t memory_bytes;
  bool is_gpu;  // an OpenCL driver may also offer the processor
  std::string
      refusal;  // why no model may run on it; empty if it has passed, or is yet to be tested
};

// The devices of all drivers that are installed, CUDA's first. Without any, the list is empty.
GRAPHKILN_API std::vector<Device> devices();
// The same, after a new self-test of each, whose verdict replaces the one in the cache.
GRAPHKILN_API std::vector<Device> check_devices();

}  // namespace graphkiln
