#include <algorithm>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/text.h"
#include "graphkiln/device.h"

namespace kiln::cli {

void devices_command(const Arguments& arguments) {
  using graphkiln::Device;
  const std::vector<Device> devices =
      arguments.check ? graphkiln::check_devices() : graphkiln::devices();
  if (devices.empty()) note("there are no devices; install NVIDIA's driver, or one for OpenCL");
  const auto is_refused = [](const Device& device) { return !device.refusal.empty(); };
  for (const Device& device : devices) {
    const char* passed = arguments.check ? ", passed" : "";
    print("{} {}: {}, {} MiB{}{}", device.target, device.number, device.name,
          device.memory_bytes >> 20, device.is_gpu ? "" : ", not a GPU",
          is_refused(device) ? ", refused: " + device.refusal : passed);
  }
  if (const auto count = std::ranges::count_if(devices, is_refused); arguments.check && count > 0) {
    fail("refused: {} of {}", count, devices.size());
  }
}

}  // namespace kiln::cli
