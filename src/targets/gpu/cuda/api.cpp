#include "targets/gpu/cuda/api.h"

#include <chrono>

#include "base/error.h"
#include "targets/gpu/drivers.h"

namespace kiln::gpu::cuda {
namespace {

// Waking from a sleep takes tens of microseconds, which only a short wait would feel.
constexpr std::chrono::microseconds kLongestSpin(1000);

EntryPoints load() {
  std::optional<SharedLibrary> library = SharedLibrary::open("libcuda.so.1");
  if (!library) {
    fail(
        "NVIDIA's driver is not installed (libcuda.so.1 cannot be loaded); CUDA needs 525 or "
        "newer");
  }
  return {std::move(*library)};
}

}  // namespace

const EntryPoints& cu() {
  static const auto* const entry_points = new EntryPoints(load());
  return *entry_points;
}

void check(Status status, const char* call) {
  if (status == kSuccess) return;
  const char* cause = nullptr;
  cu().GetErrorString.unchecked(status, &cause);
  const std::string message =
      format("{} failed: {} (CUDA error {})", call, cause != nullptr ? cause : "unknown", status);
  if (status == kOutOfMemory) throw OutOfMemory(message);
  throw Error(message);
}

bool Event::is_reached() const {
  const Status status = cu().EventQuery.unchecked(get());
  if (status != kNotReady) check(status, cu().EventQuery.name);
  return status == kSuccess;
}

void Event::wait() const {
  const auto end = std::chrono::steady_clock::now() + kLongestSpin;
  while (!is_reached()) {
    if (std::chrono::steady_clock::now() > end) return cu().EventSynchronize(get());
  }
}

}  // namespace kiln::gpu::cuda
