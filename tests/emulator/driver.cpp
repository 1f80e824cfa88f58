// libcuda and libnvrtc for a card that the host emulates. All work is done as it is queued.
// EMULATED_ARCHITECTURE is the card's: 75, 86 or, by default, 90.
#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/format.h"
#include "emulator/threads.h"
#include "targets/gpu/cuda/api.h"

namespace kiln::emulator {
namespace {

using namespace gpu::cuda;
using Clock = std::chrono::steady_clock;

constexpr Status kInvalidValue = 1;
constexpr Status kInvalidContext = 201;
constexpr size_t kMemoryBytes = size_t{8} << 30;

int architecture() {
  const char* text = std::getenv("EMULATED_ARCHITECTURE");
  return text != nullptr ? std::atoi(text) : 90;
}

int attribute(DeviceAttribute name) {
  switch (name) {
    case DeviceAttribute::Multiprocessors: return 132;
    case DeviceAttribute::CapabilityMajor: return architecture() / 10;
    case DeviceAttribute::CapabilityMinor: return architecture() % 10;
    case DeviceAttribute::MostSharedBytes:
      return (architecture() == 90 ? 227 : architecture() >= 80 ? 99 : 64) << 10;
    default: return 0;
  }
}

struct Kernel {
  void (*entry)(const uint64_t*);
  int parameter_count;
  int cluster;
  int max_shared_bytes = 48 << 10;
};

struct Launch {
  // The caller's words have 64 bits, also where a parameter has fewer.
  Launch(const void* function, const Geometry& geometry, void** arguments)
      : kernel(*static_cast<const Kernel*>(function)),
        grid{geometry.grid[0], geometry.block[0], geometry.shared_bytes,
             static_cast<unsigned>(std::max(kernel.cluster, 1))},
        words(kernel.parameter_count) {
    for (size_t i = 0; i < words.size(); ++i) words[i] = *static_cast<uint64_t*>(arguments[i]);
  }

  Status run() const {
    if (grid.shared_bytes > kernel.max_shared_bytes || grid.blocks % grid.cluster != 0)
      return kInvalidValue;
    run_grid(grid, [&] { kernel.entry(words.data()); });
    return kSuccess;
  }

  Kernel kernel;
  Grid grid;
  std::vector<uint64_t> words;
};

using Graph = std::vector<Launch>;

thread_local std::vector<void*> contexts;

Status in_context() { return contexts.empty() ? kInvalidContext : kSuccess; }

template <class T, class Value>
Status give(T* place, Value value) {
  *place = value;
  return kSuccess;
}

template <class T>
Status destroy(T* object) {
  delete object;
  return kSuccess;
}

Status allocate(void** place, size_t bytes) {
  if (bytes == 0) return kInvalidValue;
  if (bytes > kMemoryBytes) return kOutOfMemory;
  *place = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), -1, bytes);
  return in_context();
}

Status release(void* memory) {
  std::free(memory);
  return in_context();
}

Status copy(void* to, const void* from, size_t bytes) {
  std::memmove(to, from, bytes);
  return in_context();
}

struct Program {
  std::string source;
  std::string output;  // the path of its library, or else the log
};

Status compile(Program& program) {
  const std::string path = format("{}/{}.cu", EMULATOR_FOLDER, gettid());
  std::ofstream(path) << program.source;
  const std::string command = format("{0} '{1}' {2} '{3}/libcuda.so.1' '{3}/kernels' 2>&1",
                                     EMULATOR_COMPILER, path, architecture(), EMULATOR_FOLDER);
  FILE* pipe = popen(command.c_str(), "r");
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) program.output += static_cast<char>(c);
  std::filesystem::remove(path);
  return pclose(pipe) == 0 ? kSuccess : kInvalidValue;
}

Status read_output(const Program* program, char* to) {
  program->output.copy(to, program->output.size());
  return kSuccess;
}

}  // namespace

extern "C" {

Status cuInit() { return kSuccess; }
Status cuDriverGetVersion(int* version) { return give(version, 13000); }
Status cuGetErrorString(Status /*status*/, const char** text) { return give(text, "emulated"); }
Status cuDeviceGetCount(int* count) { return give(count, 1); }
Status cuDeviceGet(int* device, int number) { return give(device, number); }
Status cuDeviceGetName(char* name, int size) {
  std::snprintf(name, size, "Emulated sm_%d", architecture());
  return kSuccess;
}
Status cuDeviceGetAttribute(int* value, DeviceAttribute name) {
  return give(value, attribute(name));
}
Status cuDeviceTotalMem_v2(size_t* bytes) { return give(bytes, kMemoryBytes); }
Status cuMemGetInfo_v2(size_t* idle, size_t* all) { return give(idle, *all = kMemoryBytes); }

Status cuDevicePrimaryCtxRetain(const void** context) { return give(context, "the only one"); }
Status cuCtxGetCurrent(void** context) {
  return give(context, contexts.empty() ? nullptr : contexts.back());
}
Status cuCtxPushCurrent_v2(void* context) { return give(&contexts.emplace_back(), context); }
Status cuCtxPopCurrent_v2() {
  contexts.pop_back();
  return kSuccess;
}

Status cuMemAlloc_v2(void** place, size_t bytes) { return allocate(place, bytes); }
Status cuMemHostAlloc(void** place, size_t bytes) { return allocate(place, bytes); }
Status cuMemFree_v2(void* memory) { return release(memory); }
Status cuMemFreeHost(void* memory) { return release(memory); }
Status cuMemHostGetDevicePointer_v2(void** address, void* host) { return give(address, host); }
Status cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes) { return copy(to, from, bytes); }
Status cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes) { return copy(to, from, bytes); }
Status cuMemcpyDtoDAsync_v2(void* to, void* from, size_t bytes) { return copy(to, from, bytes); }

Status cuModuleLoadData(Kernel** module, const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == nullptr) die(dlerror());
  const auto number = [&](const char* name) { return *static_cast<int*>(dlsym(library, name)); };
  *module = new Kernel{reinterpret_cast<decltype(Kernel::entry)>(dlsym(library, "entry")),
                       number("parameter_count"), number("cluster")};
  return in_context();
}
Status cuModuleUnload(Kernel* module) { return destroy(module); }
Status cuModuleGetFunction(Kernel** kernel, Kernel* module) { return give(kernel, module); }
Status cuFuncGetAttribute(int* value, FunctionAttribute name, Kernel* kernel) {
  if (name == FunctionAttribute::MostThreads) return give(value, 1024);
  return give(value, name == FunctionAttribute::RequiredClusterWidth ? kernel->cluster : 0);
}
Status cuFuncSetAttribute(Kernel* kernel, FunctionAttribute name, int value) {
  if (name != FunctionAttribute::MostDynamicSharedBytes) return kSuccess;
  if (value > attribute(DeviceAttribute::MostSharedBytes)) return kInvalidValue;
  return give(&kernel->max_shared_bytes, value);
}

Status cuLaunchKernelEx(const LaunchConfig* config, Kernel* kernel, void** arguments) {
  return contexts.empty() ? kInvalidContext : Launch(kernel, config->geometry, arguments).run();
}
Status cuLaunchHostFunc(void* /*stream*/, void (*function)(void*), void* argument) {
  function(argument);
  return in_context();
}

Status cuStreamCreate(char** stream) { return give(stream, new char); }
Status cuStreamDestroy_v2(char* stream) { return destroy(stream); }
Status cuStreamIsCapturing(void* /*stream*/, int* answer) { return give(answer, 0); }
Status cuStreamSynchronize() { return in_context(); }
Status cuStreamWaitEvent() { return in_context(); }
Status cuCtxSynchronize() { return in_context(); }

Status cuEventCreate(Clock::time_point** event) { return give(event, new Clock::time_point); }
Status cuEventDestroy_v2(Clock::time_point* event) { return destroy(event); }
Status cuEventRecord(Clock::time_point* event) {
  *event = Clock::now();
  return in_context();
}
Status cuEventQuery() { return in_context(); }
Status cuEventSynchronize() { return in_context(); }
Status cuEventElapsedTime(float* time, Clock::time_point* start, Clock::time_point* end) {
  return give(time, std::chrono::duration<float, std::milli>(*end - *start).count());
}

// A graph is taken to be a chain, in the order in which its nodes were added.
Status cuGraphCreate(Graph** graph) { return give(graph, new Graph); }
Status cuGraphDestroy(Graph* graph) { return destroy(graph); }
Status cuGraphAddKernelNode_v2(void** node, Graph* graph, void* /*before*/, size_t /*count*/,
                               const KernelNode* kernel) {
  return give(node, &graph->emplace_back(kernel->function, kernel->geometry, kernel->arguments));
}
Status cuGraphKernelNodeSetAttribute() { return in_context(); }
Status cuGraphAddDependencies_v2() { return in_context(); }
Status cuGraphInstantiateWithFlags(Graph** made, Graph* graph) {
  return give(made, new Graph(*graph));
}
Status cuGraphExecDestroy(Graph* graph) { return destroy(graph); }
Status cuGraphLaunch(Graph* graph) {
  for (const Launch& launch : *graph) {
    if (const Status status = launch.run()) return status;
  }
  return in_context();
}

// No real NVRTC has this version, so the kernel cache keeps the two apart.
Status nvrtcVersion(int* major, int* minor) { return give(major, 13) | give(minor, 99); }
Status nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
Status nvrtcGetSupportedArchs(int* known) { return give(known, architecture()); }
const char* nvrtcGetErrorString() { return "emulated"; }
Status nvrtcCreateProgram(Program** program, const char* source) {
  return give(program, new Program{source});
}
Status nvrtcDestroyProgram(Program** program) { return destroy(*program); }
Status nvrtcCompileProgram(Program* program) { return compile(*program); }
Status nvrtcGetProgramLogSize(Program* p, size_t* size) { return give(size, p->output.size()); }
Status nvrtcGetCUBINSize(Program* p, size_t* size) { return give(size, p->output.size()); }
Status nvrtcGetProgramLog(Program* program, char* log) { return read_output(program, log); }
Status nvrtcGetCUBIN(Program* program, char* path) { return read_output(program, path); }
Status nvrtcGetPTXSize() { return kInvalidValue; }
Status nvrtcGetPTX() { return kInvalidValue; }
}

}  // namespace kiln::emulator
