#include "targets/gpu/drivers.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/error.h"
#include "runtime/parallel_for.h"

namespace kiln::gpu {

std::vector<std::unique_ptr<Function>> build_each(
    std::span<const KernelSource> sources, int threads,
    const std::function<std::unique_ptr<Function>(const KernelSource&)>& build) {
  std::vector<std::unique_ptr<Function>> functions(sources.size());
  Jobs jobs;
  for (size_t i = 0; i < sources.size(); ++i) {
    jobs.emplace_back([&, i](int /*thread*/) { functions[i] = build(sources[i]); });
  }
  parallel_for(std::move(jobs), threads);
  return functions;
}

void fail_to_allocate(const DeviceInfo& device, int64_t bytes, int64_t available) {
  constexpr int64_t kMiB = 1 << 20;
  fail(
      "too little memory on {}: {} MiB are needed in one piece, and {} MiB are available; use a "
      "smaller batch, precision \"f16\" or another device",
      device.name, (bytes - 1) / kMiB + 1, available / kMiB);
}

}  // namespace kiln::gpu
