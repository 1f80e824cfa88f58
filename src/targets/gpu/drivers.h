#pragma once

#include <functional>

#include "base/error.h"
#include "targets/gpu/devices.h"

// What each driver offers to devices.cpp, and what the two share.
namespace kiln::gpu {

// Unlike a driver's other errors, it says nothing against the device.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// list() finds at least one device, or throws an Error that says what is missing.
namespace cuda {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(const DeviceInfo& info);
}  // namespace cuda

namespace opencl {
std::vector<DeviceInfo> list();
std::unique_ptr<Device> open(const DeviceInfo& info);
}  // namespace opencl

// Builds on up to `threads` threads. After a failure it starts no more, and throws that.
std::vector<std::unique_ptr<Function>> build_each(
    std::span<const KernelSource> sources, int threads,
    const std::function<std::unique_ptr<Function>(const KernelSource&)>& build);

[[noreturn]] void fail_to_allocate(const DeviceInfo& device, int64_t bytes, int64_t available);

// For one tensor, which no split of an allocation can help. `what` is "a weight" or the like.
void expect_one_piece(const DeviceInfo& device, std::string_view what, int64_t bytes,
                      std::string_view advice);

}  // namespace kiln::gpu
