#include "cli/commands.h"
#include "cli/text.h"
#include "graphkiln/device.h"

namespace kiln::cli {

void devices_command(const Arguments& /*arguments*/) {
  const std::vector<graphkiln::Device> devices = graphkiln::devices();
  if (devices.empty()) note("there are no devices; install NVIDIA's driver, or one for OpenCL");
  for (const graphkiln::Device& device : devices) {
    print("{} {}: {}, {} MiB{}", device.target, device.number, device.name,
          device.memory_bytes >> 20, device.is_gpu ? "" : ", not a GPU");
  }
}

}  // namespace kiln::cli
