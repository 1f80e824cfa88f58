#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "targets/gpu/drivers.h"
#include "targets/gpu/shared_library.h"

// The part of CUDA's driver API that is used, as of CUDA 12.0, so that building needs no cuda.h.
namespace kiln::gpu::cuda {

using Status = int;
using Address = uint64_t;
using ContextHandle = struct CUctx_st*;
using ModuleHandle = struct CUmod_st*;
using FunctionHandle = struct CUfunc_st*;
using StreamHandle = struct CUstream_st*;
using EventHandle = struct CUevent_st*;
using GraphHandle = struct CUgraph_st*;
using NodeHandle = struct CUgraphNode_st*;
using ExecutableHandle = struct CUgraphExec_st*;

inline constexpr Status kSuccess = 0;
inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kNotReady = 600;

inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kBlockingSyncEvent = 1;
inline constexpr unsigned kUntimedEvent = 2;
inline constexpr unsigned kMappedHostMemory = 2;

// The legacy one, and the handle that stands for another stream in each thread.
inline StreamHandle default_stream() { return reinterpret_cast<StreamHandle>(1); }
inline StreamHandle per_thread_stream() { return reinterpret_cast<StreamHandle>(2); }

enum class DeviceAttribute : int {
  Multiprocessors = 16,
  IsIntegrated = 18,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MostSharedBytes = 97,  // for a kernel that opts in
};

enum class FunctionAttribute : int {
  MostThreads = 0,
  StaticSharedBytes = 1,
  MostDynamicSharedBytes = 8,
  RequiredClusterWidth = 11,
  AllowsNonPortableCluster = 14,
};

enum class LaunchAttributeId : int { ClusterDimension = 4, ProgrammaticStreamSerialization = 6 };

struct alignas(8) LaunchAttributeValue {
  std::array<unsigned, 16> words;  // a union, of which the members used here are leading ints
};

struct LaunchAttribute {
  LaunchAttributeId id;
  LaunchAttributeValue value;
};

struct Geometry {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
};

// CUlaunchConfig
struct LaunchConfig {
  Geometry geometry;
  StreamHandle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// CUDA_KERNEL_NODE_PARAMS_v2
struct KernelNode {
  FunctionHandle function;
  Geometry geometry;
  void** arguments;
  void** extra = nullptr;
  void* kernel = nullptr;
  ContextHandle context = nullptr;
};

// CUgraphEdgeData
struct Edge {
  uint8_t from_port;
  uint8_t to_port;
  uint8_t type;
  std::array<uint8_t, 5> reserved{};
};

// What ProgrammaticStreamSerialization is in a graph.
inline constexpr Edge kProgrammaticEdge{.from_port = 1, .to_port = 0, .type = 1};

static_assert(sizeof(LaunchAttribute) == 72 && sizeof(LaunchConfig) == 56);
static_assert(sizeof(KernelNode) == 72 && sizeof(Edge) == 8);

// Throws an Error that names `call`, unless `status` is success.
void check(Status status, const char* call);

// Calling it checks the status; `unchecked` is the bare function.
template <class... Parameters>
struct Entry {
  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }

  const char* name;
  Status (*unchecked)(Parameters...);
};

// The names are those of the exported symbols, which cuda.h hides behind macros.
struct EntryPoints {
  SharedLibrary library;

#define KILN_ENTRY(name, ...) \
  Entry<__VA_ARGS__> name { "cu" #name, library.require("cu" #name) }
  KILN_ENTRY(Init, unsigned);
  KILN_ENTRY(DriverGetVersion, int*);
  KILN_ENTRY(GetErrorString, Status, const char**);

  KILN_ENTRY(DeviceGetCount, int*);
  KILN_ENTRY(DeviceGet, int*, int);
  KILN_ENTRY(DeviceGetName, char*, int, int);
  KILN_ENTRY(DeviceGetAttribute, int*, DeviceAttribute, int);
  KILN_ENTRY(DeviceTotalMem_v2, size_t*, int);
  KILN_ENTRY(DevicePrimaryCtxRetain, ContextHandle*, int);
  KILN_ENTRY(CtxGetCurrent, ContextHandle*);
  KILN_ENTRY(CtxPushCurrent_v2, ContextHandle);
  KILN_ENTRY(CtxPopCurrent_v2, ContextHandle*);

  KILN_ENTRY(MemGetInfo_v2, size_t*, size_t*);
  KILN_ENTRY(MemAlloc_v2, Address*, size_t);
  KILN_ENTRY(MemFree_v2, Address);
  KILN_ENTRY(MemHostAlloc, void**, size_t, unsigned);
  KILN_ENTRY(MemHostGetDevicePointer_v2, Address*, void*, unsigned);
  KILN_ENTRY(MemFreeHost, void*);
  KILN_ENTRY(MemcpyHtoDAsync_v2, Address, const void*, size_t, StreamHandle);
  KILN_ENTRY(MemcpyDtoHAsync_v2, void*, Address, size_t, StreamHandle);
  KILN_ENTRY(MemcpyDtoDAsync_v2, Address, Address, size_t, StreamHandle);

  KILN_ENTRY(ModuleLoadData, ModuleHandle*, const void*);
  KILN_ENTRY(ModuleUnload, ModuleHandle);
  KILN_ENTRY(ModuleGetFunction, FunctionHandle*, ModuleHandle, const char*);
  KILN_ENTRY(FuncGetAttribute, int*, FunctionAttribute, FunctionHandle);
  KILN_ENTRY(FuncSetAttribute, FunctionHandle, FunctionAttribute, int);
  KILN_ENTRY(LaunchKernelEx, const LaunchConfig*, FunctionHandle, void**, void**);
  KILN_ENTRY(LaunchHostFunc, StreamHandle, void (*)(void*), void*);

  KILN_ENTRY(StreamCreate, StreamHandle*, unsigned);
  KILN_ENTRY(StreamDestroy_v2, StreamHandle);
  KILN_ENTRY(StreamSynchronize, StreamHandle);
  KILN_ENTRY(StreamIsCapturing, StreamHandle, int*);
  KILN_ENTRY(CtxSynchronize);
  KILN_ENTRY(StreamWaitEvent, StreamHandle, EventHandle, unsigned);
  KILN_ENTRY(EventCreate, EventHandle*, unsigned);
  KILN_ENTRY(EventDestroy_v2, EventHandle);
  KILN_ENTRY(EventRecord, EventHandle, StreamHandle);
  KILN_ENTRY(EventQuery, EventHandle);
  KILN_ENTRY(EventSynchronize, EventHandle);
  KILN_ENTRY(EventElapsedTime, float*, EventHandle, EventHandle);

  KILN_ENTRY(GraphCreate, GraphHandle*, unsigned);
  KILN_ENTRY(GraphDestroy, GraphHandle);
  KILN_ENTRY(GraphAddKernelNode_v2, NodeHandle*, GraphHandle, const NodeHandle*, size_t,
             const KernelNode*);
  KILN_ENTRY(GraphKernelNodeSetAttribute, NodeHandle, LaunchAttributeId,
             const LaunchAttributeValue*);
  KILN_ENTRY(GraphInstantiateWithFlags, ExecutableHandle*, GraphHandle, unsigned long long);
  KILN_ENTRY(GraphExecDestroy, ExecutableHandle);
  KILN_ENTRY(GraphLaunch, ExecutableHandle, StreamHandle);
#undef KILN_ENTRY

  // Null before CUDA 12.3.
  Entry<GraphHandle, const NodeHandle*, const NodeHandle*, const Edge*, size_t>
      GraphAddDependencies_v2{"cuGraphAddDependencies_v2",
                              library.find("cuGraphAddDependencies_v2")};
};

const EntryPoints& cu();  // throws if the driver is not installed

// Makes a context current on this thread, and afterwards restores what other libraries had set.
class Current {
 public:
  // A failure here shows in the next call, which has no context then.
  explicit Current(ContextHandle context) {
    ContextHandle before = nullptr;
    cu().CtxGetCurrent.unchecked(&before);
    is_pushed_ = before != context && cu().CtxPushCurrent_v2.unchecked(context) == kSuccess;
  }
  ~Current() {
    ContextHandle popped = nullptr;
    if (is_pushed_) cu().CtxPopCurrent_v2.unchecked(&popped);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  bool is_pushed_;
};

// A handle that is released in its context. The call that makes it puts it in place().
template <class Handle, auto kRelease>
class Owned {
 public:
  explicit Owned(ContextHandle context) : context_(context) {}
  ~Owned() {
    if (!handle_ || is_forked_child()) return;
    const Current current(context_);
    (cu().*kRelease).unchecked(handle_);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  Handle get() const { return handle_; }
  Handle* place() { return &handle_; }

 private:
  ContextHandle context_;
  Handle handle_{};
};

class Event : public Owned<EventHandle, &EntryPoints::EventDestroy_v2> {
 public:
  // The context must be current in all of these.
  explicit Event(ContextHandle context, unsigned flags = kUntimedEvent) : Owned(context) {
    cu().EventCreate(place(), flags | kBlockingSyncEvent);
  }

  bool is_reached() const;
  void wait() const;  // spins for a moment, and then sleeps
};

}  // namespace kiln::gpu::cuda
