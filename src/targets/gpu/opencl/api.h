#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <type_traits>

#include "targets/gpu/drivers.h"
#include "targets/gpu/shared_library.h"

namespace kiln::gpu::opencl {

// The entry points of OpenCL 1.2 that are used, from the system's loader of drivers.
struct EntryPoints {
  SharedLibrary library;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member
#define KILN_ENTRY(name) decltype(&cl##name) name = library.require("cl" #name)
  KILN_ENTRY(BuildProgram);
  KILN_ENTRY(CreateBuffer);
  KILN_ENTRY(CreateCommandQueue);
  KILN_ENTRY(CreateContext);
  KILN_ENTRY(CreateKernel);
  KILN_ENTRY(CreateProgramWithBinary);
  KILN_ENTRY(CreateProgramWithSource);
  KILN_ENTRY(EnqueueBarrierWithWaitList);
  KILN_ENTRY(EnqueueCopyBuffer);
  KILN_ENTRY(EnqueueMarkerWithWaitList);
  KILN_ENTRY(EnqueueNDRangeKernel);
  KILN_ENTRY(EnqueueReadBuffer);
  KILN_ENTRY(EnqueueWriteBuffer);
  KILN_ENTRY(Finish);
  KILN_ENTRY(Flush);
  KILN_ENTRY(GetDeviceIDs);
  KILN_ENTRY(GetDeviceInfo);
  KILN_ENTRY(GetEventInfo);
  KILN_ENTRY(GetEventProfilingInfo);
  KILN_ENTRY(GetKernelWorkGroupInfo);
  KILN_ENTRY(GetPlatformIDs);
  KILN_ENTRY(GetProgramBuildInfo);
  KILN_ENTRY(GetProgramInfo);
  KILN_ENTRY(ReleaseCommandQueue);
  KILN_ENTRY(ReleaseEvent);
  KILN_ENTRY(ReleaseKernel);
  KILN_ENTRY(ReleaseMemObject);
  KILN_ENTRY(ReleaseProgram);
  KILN_ENTRY(SetEventCallback);
  KILN_ENTRY(SetKernelArg);
  KILN_ENTRY(WaitForEvents);
#undef KILN_ENTRY
};

const EntryPoints& cl();  // throws if OpenCL is not installed

void check(cl_int status, const char* call);

// Calls a function whose last argument takes the status, and gives what it made.
template <class Create, class... Arguments>
auto create(const char* call, Create function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto made = function(arguments..., &status);
  check(status, call);
  return made;
}

template <auto kRelease>
struct Release {
  template <class Handle>
  void operator()(Handle handle) const {
    if (!is_forked_child()) (cl().*kRelease)(handle);
  }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<kRelease>>;

using Buffer = Owned<cl_mem, &EntryPoints::ReleaseMemObject>;
using CommandQueue = Owned<cl_command_queue, &EntryPoints::ReleaseCommandQueue>;
using Event = Owned<cl_event, &EntryPoints::ReleaseEvent>;
using Kernel = Owned<cl_kernel, &EntryPoints::ReleaseKernel>;
using Program = Owned<cl_program, &EntryPoints::ReleaseProgram>;

}  // namespace kiln::gpu::opencl
