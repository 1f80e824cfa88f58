#pragma once

#include "targets/gpu/device.h"

// No device is used before it has passed the self-test with its present driver. That runs in a
// process of its own, and its verdict is kept in the cache folder. Any thread may call these.
namespace kiln::driver {

// Each says why the device is refused, or else nothing.
std::string known_refusal(const gpu::DeviceInfo& device);  // runs no test
std::string refusal_of(const gpu::DeviceInfo& device);     // runs one unless a verdict holds
std::string test_afresh(const gpu::DeviceInfo& device);

// gpu::open_device(), among those that pass. The same arguments always give the same device.
gpu::Device& tested_device(std::optional<gpu::Api> api, std::optional<int> number);

}  // namespace kiln::driver
