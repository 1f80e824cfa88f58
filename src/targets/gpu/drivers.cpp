#include "targets/gpu/drivers.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/error.h"
#include "runtime/thread_pool.h"

namespace kiln::gpu {
namespace {

struct Batch {
  std::span<const KernelSource> sources;
  const std::function<std::unique_ptr<Function>(const KernelSource&)>& build;
  std::vector<std::unique_ptr<Function>> functions;
  std::atomic<size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;

  static void work(void* context, int64_t /*begin*/, int64_t /*end*/, int /*member*/) {
    auto& batch = *static_cast<Batch*>(context);
    try {
      for (size_t i = batch.next++; i < batch.sources.size(); i = batch.next++) {
        if (batch.has_failed) return;
        batch.functions[i] = batch.build(batch.sources[i]);
      }
    } catch (...) {
      if (!batch.has_failed.exchange(true)) batch.failure = std::current_exception();
    }
  }
};

}  // namespace

std::vector<std::unique_ptr<Function>> build_each(
    std::span<const KernelSource> sources, int threads,
    const std::function<std::unique_ptr<Function>(const KernelSource&)>& build) {
  if (sources.empty()) return {};
  Batch batch{sources, build};
  batch.functions.resize(sources.size());
  threads = std::min(threads, static_cast<int>(sources.size()));
  Team(threads).share({Batch::work, &batch, threads});
  if (batch.failure) std::rethrow_exception(batch.failure);
  return std::move(batch.functions);
}

void fail_to_allocate(const DeviceInfo& device, int64_t bytes, int64_t available) {
  constexpr int64_t kMiB = 1 << 20;
  fail(
      "too little memory on {}: {} MiB are needed in one piece, and {} MiB are available; use a "
      "smaller batch, precision \"f16\" or another device",
      device.name, (bytes - 1) / kMiB + 1, available / kMiB);
}

}  // namespace kiln::gpu
