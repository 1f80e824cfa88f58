#include "targets/gpu/cuda/api.h"

#include "base/error.h"

namespace kiln::gpu::cuda {
namespace {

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
  fail("{} failed: {} (CUDA error {})", call, cause != nullptr ? cause : "unknown", status);
}

}  // namespace kiln::gpu::cuda
