#include "targets/gpu/drivers.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/error.h"
#include "runtime/parallel_for.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMiB = 1 << 20;

}  // namespace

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
  throw OutOfMemory(
      format("too little memory on {}: {} MiB more are needed, and {} MiB are available; use a "
             "smaller batch, precision \"f16\" or another device",
             device.name, (bytes - 1) / kMiB + 1, available / kMiB));
}

void expect_one_piece(const DeviceInfo& device, std::string_view what, int64_t bytes,
                      std::string_view advice) {
  if (bytes <= device.largest_allocation) return;
  fail("{} takes {} MiB, and {} allocates at most {} MiB in one piece; {}", what,
       (bytes - 1) / kMiB + 1, device.name, device.largest_allocation / kMiB, advice);
}

}  // namespace kiln::gpu
