#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/kernel_cache.h"
#include "targets/gpu/machine.h"

// What the GPU target asks of a driver. Every failure is an Error that names the call and the
// cause.
namespace kiln::gpu {

enum class Api : uint8_t { Cuda, OpenCl };

constexpr std::string_view target_name(Api api) { return api == Api::Cuda ? "cuda" : "opencl"; }

struct DeviceId {
  Api api;
  int number;

  friend auto operator<=>(const DeviceId&, const DeviceId&) = default;
};

struct DeviceInfo {
  DeviceId id() const { return {api, number}; }

  Api api;
  Machine machine;
  int number;  // among the devices of its Api
  std::string name;
  std::string driver;  // its name and version
  int64_t memory_bytes;
  bool is_gpu;  // PoCL, for one, is not
  bool is_integrated;
  bool is_amd = false;
  int architecture = 0;  // CUDA's compute capability: 75, 90
  int64_t largest_allocation = INT64_MAX;
  std::string compiler;  // its version and flags, if it is no part of the driver
  std::string defect;    // what it lacks of the least that the target needs, if anything
};

// One kernel, named kKernelName, and complete with its prelude.
struct KernelSource {
  std::string text;
  int threads;  // in a work-group
  // On CUDA, the dynamic shared memory of a launch. OpenCL kernels declare their own.
  int64_t local_bytes = 0;

  friend bool operator==(const KernelSource&, const KernelSource&) = default;
};

inline constexpr const char* kKernelName = "run";

// These belong to the driver that made them, and free what they hold when they are destroyed.
//
// Memory may be destroyed while work that uses it is queued, as when an arena grows. The driver
// must keep it until that is done: CUDA's free waits for the device, and OpenCL counts references.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual uint64_t device_address() const { return 0; }   // only CUDA tells it
  virtual void* host_address() const { return nullptr; }  // if it is mapped
};

class Function {
 public:
  virtual ~Function() = default;
};

class CommandGraph {
 public:
  virtual ~CommandGraph() = default;
};

// A point in a queue's work. It may outlive the queue, and any thread may use it.
class Fence {
 public:
  virtual ~Fence() = default;

  virtual bool is_reached() const = 0;
  virtual void wait() const = 0;
  virtual void hold_up(void* /*stream*/) const {}  // makes a caller's CUDA stream wait for it
};

// An address, `value` bytes into `memory`, or without memory a number. A kernel takes a number as
// a 32-bit int, and an address as a pointer on CUDA, and as a buffer and a 64-bit offset on OpenCL.
struct KernelArgument {
  const Memory* memory = nullptr;
  int64_t value = 0;
};

// One launch of a kernel, on a grid of one dimension.
struct Dispatch {
  const Function* function;
  int64_t groups;  // at least 1
  std::vector<KernelArgument> arguments;
};

// Work that the device does in order. One thread uses it at a time, though not always the same.
class Queue {
 public:
  virtual ~Queue() = default;  // waits for its work, unless that is on a caller's stream

  // The host's bytes must stay in place until wait() returns, and a download is complete only then.
  // So if anything throws before that, destroy the queue before the host's bytes.
  virtual void upload(KernelArgument to, const void* from, int64_t bytes) = 0;
  virtual void download(void* to, KernelArgument from, int64_t bytes) = 0;
  virtual void copy(KernelArgument to, KernelArgument from, int64_t bytes) = 0;  // without overlap

  // From architecture 90 on, a kernel may start while the one before it is running: each waits for
  // its predecessor itself, with `griddepcontrol.wait`.
  virtual void launch(std::span<const Dispatch> dispatches) = 0;
  // Makes launches cheap to repeat. Nothing runs until replay().
  virtual std::unique_ptr<CommandGraph> record(std::span<const Dispatch> dispatches) = 0;
  virtual void replay(const CommandGraph& commands) = 0;

  // From now on its work goes on a caller's CUDA stream, where null is the default one, or without
  // a handle on its own. Gives a name for that stream, which no other has while it has work.
  virtual const void* use_stream(std::optional<void*> /*handle*/) { return this; }
  virtual std::unique_ptr<Fence> signal() = 0;  // after its work so far
  virtual void await(const Fence& fence) = 0;   // before its work from now on

  // Sleeps until all of its work is done.
  virtual void wait() = 0;
  // Launches them, waits, and gives the seconds that the device spent on each. Where kernels
  // overlap, that is from when one could start on its inputs until the next could.
  virtual std::vector<double> time(std::span<const Dispatch> dispatches) = 0;
};

class TensorPool;

// Any number of threads may use it at once. It must outlive all that it makes.
class Device {
 public:
  Device();
  virtual ~Device();

  virtual const DeviceInfo& info() const = 0;
  // Uninitialised, and aligned to 256 bytes. `bytes` is positive, and within largest_allocation.
  virtual std::unique_ptr<Memory> allocate(int64_t bytes) = 0;
  // Builds kernels on up to `threads` threads, or takes them from `cache`. Throws KernelTooLarge.
  virtual std::vector<std::unique_ptr<Function>> build(std::span<const KernelSource> sources,
                                                       int threads, KernelCache& cache) = 0;
  virtual std::unique_ptr<Queue> make_queue() = 0;
  // Like allocate(), but where the driver can, the host sees what kernels write there.
  virtual std::unique_ptr<Memory> allocate_mapped(int64_t bytes) { return allocate(bytes); }
  virtual void wait_for_other_libraries() {}  // on all of their CUDA streams

  TensorPool& pool() { return *pool_; }  // which allocate() clears before it gives up

 private:
  std::unique_ptr<TensorPool> pool_;
};

// The devices of all drivers that are installed: CUDA's, and then OpenCL's.
std::vector<DeviceInfo> list_devices();

// Without a number, the best device of `api`. Without an api, the best that is a GPU, and the
// number counts those. A device is opened once, and stays open for the life of the process.
Device& open_device(std::optional<Api> api, std::optional<int> number);

// Throws in the child of a fork, if the parent had loaded a driver: neither survives that.
void refuse_after_fork();

}  // namespace kiln::gpu
