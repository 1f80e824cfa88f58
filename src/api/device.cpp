#include "targets/gpu/device.h"

#include "api/boundary.h"
#include "base/fork_guard.h"

namespace graphkiln {

std::vector<Device> devices() {
  return guarded("devices", [] {
    const kiln::ForkGuard guard;
    std::vector<Device> found;
    for (const kiln::gpu::DeviceInfo& info : kiln::gpu::list_devices()) {
      found.push_back({std::string(kiln::gpu::target_name(info.api)), info.number, info.name,
                       info.memory_bytes, info.is_gpu});
    }
    return found;
  });
}

}  // namespace graphkiln
