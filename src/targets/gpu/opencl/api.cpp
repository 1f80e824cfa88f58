#include "targets/gpu/opencl/api.h"

#include "base/error.h"
#include "targets/gpu/drivers.h"

namespace kiln::gpu::opencl {
namespace {

EntryPoints load() {
  std::optional<SharedLibrary> library = SharedLibrary::open("libOpenCL.so.1");
  if (!library) {
    fail("OpenCL is not installed (libOpenCL.so.1 cannot be loaded); install your GPU's driver");
  }
  return {std::move(*library)};
}

// OpenCL has no call that explains a status. These are the ones that a correct program can meet.
const char* cause(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "too little memory on the device";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources, or a kernel has failed";
    case CL_OUT_OF_HOST_MEMORY: return "out of memory";
    case CL_INVALID_WORK_GROUP_SIZE: return "the device cannot run a work-group of this size";
    default: return "the driver refused it";
  }
}

}  // namespace

const EntryPoints& cl() {
  static const auto* const entry_points = new EntryPoints(load());
  return *entry_points;
}

void check(cl_int status, const char* call) {
  if (status == CL_SUCCESS) return;
  const std::string message =
      format("{} failed: {} (OpenCL error {})", call, cause(status), status);
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    throw OutOfMemory(message);
  throw Error(message);
}

}  // namespace kiln::gpu::opencl
