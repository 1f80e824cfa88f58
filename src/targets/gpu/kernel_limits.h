#pragma once

#include "base/error.h"
#include "targets/gpu/device.h"

// A built kernel may allow less than its device does: its registers bound its threads, and a driver
// may add local memory of its own. Only building tells, so the plan is then made again.
namespace kiln::gpu {

// What a driver says of one kernel.
struct KernelLimits {
  int64_t max_threads;
  int64_t max_local_bytes;  // that its source may ask for
};

class KernelTooLarge : public Error {
 public:
  KernelTooLarge(const DeviceInfo& device, const KernelSource& source, const KernelLimits& limits);

  // Lowers the limits of the machine that the kernel was written for, and tells whether it could.
  bool narrow(Machine& machine) const;

 private:
  int threads_;
  KernelLimits limits_;
};

// Throws KernelTooLarge.
void expect_within(const DeviceInfo& device, const KernelSource& source,
                   const KernelLimits& limits);

// What Target::compile throws once it has narrowed its machine, and with that its passes.
class CompileAgain : public Error {
 public:
  using Error::Error;
};

// Repeats `compile`, which must start from a new graph, until its kernels fit. Limits only fall.
template <class Compile>
auto until_kernels_fit(Compile compile) {
  while (true) {
    try {
      return compile();
    } catch (const CompileAgain&) {
      continue;
    }
  }
}

}  // namespace kiln::gpu
