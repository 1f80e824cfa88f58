#include "targets/gpu/device.h"

#include "api/boundary.h"
#include "base/fork_guard.h"
#include "driver/devices/self_test.h"
#include "driver/devices/verdicts.h"

namespace graphkiln {
namespace {

std::vector<Device> listed(std::string (*refusal_of)(const kiln::gpu::DeviceInfo&)) {
  return guarded("devices", [&] {
    const kiln::ForkGuard guard;
    std::vector<Device> found;
    for (const kiln::gpu::DeviceInfo& info : kiln::gpu::list_devices()) {
      found.push_back({std::string(kiln::gpu::target_name(info.api)), info.number, info.name,
                       info.memory_bytes, info.is_gpu, refusal_of(info)});
    }
    return found;
  });
}

}  // namespace

std::vector<Device> devices() { return listed(kiln::driver::known_refusal); }
std::vector<Device> check_devices() { return listed(kiln::driver::test_afresh); }

}  // namespace graphkiln

// For self_test.c alone.
extern "C" GRAPHKILN_API void graphkiln_self_test(int count, char** words) {
  kiln::driver::self_test_main({words, words + count});
}
