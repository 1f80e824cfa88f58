#pragma once

#include <string>
#include <vector>

#include "targets/gpu/machine.h"

namespace kiln::gpu::opencl {

// By their numbers on the PCI bus. A driver may give any other.
enum class Vendor : uint32_t { Unknown = 0, Amd = 0x1002, Nvidia = 0x10de, Intel = 0x8086 };

// What the driver says of a device. What it does not say is zero, or empty.
struct Properties {
  Vendor vendor = Vendor::Unknown;
  bool is_gpu = true;
  std::string driver_version;
  std::string extensions;  // with spaces between them
  int compute_units = 0;
  int64_t max_threads = 0;
  int64_t local_bytes = 0;
  bool has_denormals = true;

  // Intel's driver tells these,
  std::vector<size_t> subgroup_sizes;
  int eus_per_subslice = 0;
  int threads_per_eu = 0;
  // and AMD's this.
  int wavefront_width = 0;

  bool has(std::string_view extension) const;
};

Machine abilities_of(const Properties& device);

}  // namespace kiln::gpu::opencl
