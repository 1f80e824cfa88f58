#include "targets/gpu/opencl/abilities.h"

#include <algorithm>
#include <bit>

namespace kiln::gpu::opencl {
namespace {

// Drivers name a larger limit for the device than they grant a kernel that uses many registers.
constexpr int64_t kMaxThreads = 256;

// A core is a subslice, though the driver counts its EUs. Each of an EU's threads runs a subgroup,
// and has as many registers whatever its width: the narrowest leaves 128 to each lane.
void describe_intel(const Properties& device, Machine& machine) {
  // Mesa's driver has neither, and counts subslices.
  if (!device.has("cl_intel_subgroups") || device.subgroup_sizes.empty()) return;
  const auto width = static_cast<int>(std::ranges::min(device.subgroup_sizes));
  if (width != 8 && width != 16) return;
  const int eus = device.eus_per_subslice > 0 ? device.eus_per_subslice : 8;
  const int lanes = eus * (device.threads_per_eu > 0 ? device.threads_per_eu : 7) * width;
  machine.multiprocessors = std::max((device.compute_units + eus - 1) / eus, 1);
  machine.core_local_bytes = eus * width >= 128 ? 128 << 10 : 64 << 10;  // more from Xe on
  machine.max_registers = 120;  // the rest hold ids, arguments and the headers of messages
  machine.core_registers = int64_t{lanes} * 128;
  // Since using fewer registers makes no room, only a group's size can.
  const auto share = static_cast<int>(std::bit_floor<unsigned>(lanes / kUsualGroupsPerCore));
  machine.max_threads = std::min(machine.max_threads, share);
  machine.subgroup_width = width;
  machine.has_address_offsets = false;
}

void describe_amd(const Properties& device, Machine& machine) {
  // RDNA pairs its compute units, and AMD's driver counts the pairs.
  const int64_t units = device.wavefront_width == 32 ? 2 : 1;
  machine.core_local_bytes = units * (64 << 10);
  machine.core_registers = units * (64 << 10);
  machine.max_registers = 256;
  // "LC" is its compiler from LLVM, whose swizzle takes 32 lanes in wavefronts of either width.
  if (device.wavefront_width >= 32 && device.driver_version.find(",LC)") != std::string::npos) {
    machine.subgroup_width = 32;
  }
}

void describe_nvidia(Machine& machine) {
  machine.core_local_bytes = 64 << 10;  // the least since Maxwell
  machine.core_registers = 64 << 10;
  machine.max_registers = 255;
}

}  // namespace

bool Properties::has(std::string_view extension) const {
  return (" " + extensions + " ").find(" " + std::string(extension) + " ") != std::string::npos;
}

// cl_khr_subgroups is of no use here: it leaves the width to the compiler, and needs OpenCL C 2.0.
Machine abilities_of(const Properties& device) {
  Machine machine{.language = Language::OpenCl,
                  .multiprocessors = std::max(device.compute_units, 1),
                  .core_local_bytes = device.local_bytes,
                  .max_threads = static_cast<int>(std::min(device.max_threads, kMaxThreads)),
                  .local_bytes = device.local_bytes,
                  .has_f64 = device.has("cl_khr_fp64"),
                  .has_denormals = device.has_denormals};
  if (!device.is_gpu) return machine;
  if (device.vendor == Vendor::Intel) describe_intel(device, machine);
  if (device.vendor == Vendor::Amd) describe_amd(device, machine);
  if (device.vendor == Vendor::Nvidia) describe_nvidia(machine);
  return machine;
}

}  // namespace kiln::gpu::opencl
