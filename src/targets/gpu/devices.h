#pragma once

#include <functional>

#include "targets/gpu/device.h"

namespace kiln::gpu {

// Why a device that has no defect must not be used, or else nothing.
using Objection = std::function<std::string(const DeviceInfo&)>;

// Chooses as open_device() does. It asks about the best first, and about no more than it must.
DeviceInfo choose_device(std::optional<Api> api, std::optional<int> number,
                         const Objection& objection);

// In the child of a fork, a destructor must leave the driver alone: a call could wait for ever.
bool is_forked_child();

}  // namespace kiln::gpu
