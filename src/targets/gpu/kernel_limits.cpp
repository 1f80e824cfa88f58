#include "targets/gpu/kernel_limits.h"

#include <bit>

namespace kiln::gpu {

KernelTooLarge::KernelTooLarge(const DeviceInfo& device, const KernelSource& source,
                               const KernelLimits& limits)
    : Error(format("a kernel has {} threads and {} bytes of local memory, and {} allows it {} and "
                   "{}; use another device",
                   source.threads, source.local_bytes, device.name, limits.max_threads,
                   limits.max_local_bytes)),
      threads_(source.threads),
      limits_(limits) {}

bool KernelTooLarge::narrow(Machine& machine) const {
  if (limits_.max_threads < 1) return false;
  // No kernel is written beyond its machine's limits, so either way one of them falls.
  if (threads_ > limits_.max_threads) {
    machine.max_threads = static_cast<int>(std::bit_floor<uint64_t>(limits_.max_threads));
  } else {
    machine.local_bytes = limits_.max_local_bytes;
  }
  return true;
}

void expect_within(const DeviceInfo& device, const KernelSource& source,
                   const KernelLimits& limits) {
  if (source.threads > limits.max_threads || source.local_bytes > limits.max_local_bytes) {
    throw KernelTooLarge(device, source, limits);
  }
}

}  // namespace kiln::gpu
