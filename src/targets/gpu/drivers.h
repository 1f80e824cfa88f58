#pragma once

#include <functional>

#include "targets/gpu/device.h"

// What each driver offers to devices.cpp, and what the two share.
namespace kiln::gpu {

// list() finds at least one device, or throws an Error that says what is missing.
namespace cuda {
std::vector<DeviceInfo> list();
bool has_compiler(const DeviceInfo& info);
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

// Where this holds, a destructor must leave the driver alone: a call could wait for ever.
bool is_forked_child();

}  // namespace kiln::gpu
