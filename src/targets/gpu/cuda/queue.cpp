#include "targets/gpu/cuda/queue.h"

#include <unistd.h>

#include "base/error.h"
#include "targets/gpu/cuda/staging.h"

namespace kiln::gpu::cuda {
namespace {

Address locate(KernelArgument argument) {
  return argument.memory->device_address() + argument.value;
}

StreamHandle to_stream(void* handle) {
  return handle != nullptr ? static_cast<StreamHandle>(handle) : default_stream();
}

// A dispatch as the driver takes it, both for a launch and for a node of a graph.
struct Launch {
  explicit Launch(const Dispatch& dispatch, Address start_time = 0)
      : function(*static_cast<const CudaFunction*>(dispatch.function)),
        geometry{{static_cast<unsigned>(dispatch.groups), 1, 1},
                 {function.threads, 1, 1},
                 function.shared_bytes},
        values(dispatch.arguments.size() + 1, start_time),
        arguments(values.size()) {
    // The driver reads as many bytes as the parameter has: the low ones, for an int.
    std::ranges::transform(dispatch.arguments, values.begin(), [](KernelArgument argument) {
      return argument.memory != nullptr ? locate(argument) : argument.value;
    });
    for (size_t i = 0; i < values.size(); ++i) arguments[i] = &values[i];
  }

  const CudaFunction& function;
  Geometry geometry;
  std::vector<uint64_t> values;
  std::vector<void*> arguments;
};

struct CudaCommandGraph final : CommandGraph {
  explicit CudaCommandGraph(ContextHandle context) : executable(context) {}

  Owned<ExecutableHandle, &EntryPoints::GraphExecDestroy> executable;  // null if it is empty
};

class CudaFence final : public Fence {
 public:
  CudaFence(ContextHandle context, StreamHandle stream) : context_(context), event_(context) {
    cu().EventRecord(event_.get(), stream);
  }

  bool is_reached() const override {
    const Current current(context_);
    return event_.is_reached();
  }

  void wait() const override {
    const Current current(context_);
    event_.wait();
  }

  void hold_up(void* stream) const override {
    const Current current(context_);
    cu().StreamWaitEvent(to_stream(stream), event_.get(), 0);
  }

 private:
  ContextHandle context_;
  Event event_;
};

class CudaQueue final : public Queue {
 public:
  CudaQueue(ContextHandle context, bool overlaps)
      : context_(context), overlaps_(overlaps), own_stream_(context), staging_(context, stream_) {
    cu().StreamCreate(own_stream_.place(), kNonBlockingStream);
    stream_ = own_stream_.get();
  }

  ~CudaQueue() override {
    if (is_forked_child()) return;
    const Current current(context_);
    cu().StreamSynchronize.unchecked(own_stream_.get());
  }

  void upload(KernelArgument to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    const Current current(context_);
    staging_.upload(locate(to), static_cast<const std::byte*>(from), bytes);
  }

  void download(void* to, KernelArgument from, int64_t bytes) override {
    if (bytes == 0) return;
    const Current current(context_);
    staging_.download(static_cast<std::byte*>(to), locate(from), bytes);
  }

  void copy(KernelArgument to, KernelArgument from, int64_t bytes) override {
    if (bytes == 0) return;
    const Current current(context_);
    cu().MemcpyDtoDAsync_v2(locate(to), locate(from), bytes, stream_);
  }

  void launch(std::span<const Dispatch> dispatches) override {
    const Current current(context_);
    for (const Dispatch& dispatch : dispatches) start(dispatch, overlaps_);
  }

  std::unique_ptr<CommandGraph> record(std::span<const Dispatch> dispatches) override {
    return make_graph(dispatches, /*start_times=*/0);
  }

  void replay(const CommandGraph& commands) override {
    ExecutableHandle executable = static_cast<const CudaCommandGraph&>(commands).executable.get();
    if (executable == nullptr) return;
    const Current current(context_);
    cu().GraphLaunch(executable, stream_);
  }

  const void* use_stream(std::optional<void*> handle) override {
    if (handle && to_stream(*handle) != default_stream()) refuse_capture(to_stream(*handle));
    stream_ = handle ? to_stream(*handle) : own_stream_.get();
    static thread_local const char this_thread = 0;
    return stream_ == per_thread_stream() ? static_cast<const void*>(&this_thread) : stream_;
  }

  std::unique_ptr<Fence> signal() override {
    const Current current(context_);
    return std::make_unique<CudaFence>(context_, stream_);
  }

  void await(const Fence& fence) override { fence.hold_up(stream_); }

  void wait() override {
    const Current current(context_);
    staging_.finish();
  }

  std::vector<double> time(std::span<const Dispatch> dispatches) override {
    const Current current(context_);
    if (overlaps_) return time_together(dispatches);
    std::vector<double> seconds(dispatches.size());
    for (size_t i = 0; i < seconds.size(); ++i)
      seconds[i] = time_launches(1, [&] { start(dispatches[i], /*overlaps=*/false); });
    return seconds;
  }

 private:
  // Nothing notes when the last kernel ends, so that one gets what is left of the total.
  std::vector<double> time_together(std::span<const Dispatch> dispatches) {
    std::vector<uint64_t> nanoseconds(dispatches.size());
    const int64_t bytes = std::ssize(nanoseconds) * int64_t{sizeof(uint64_t)};
    CudaMemory start_times(context_);
    cu().MemAlloc_v2(start_times.address.place(), bytes);
    const auto commands = make_graph(dispatches, start_times.address.get());
    double rest = time_launches(dispatches.size(), [&] { replay(*commands); });
    download(nanoseconds.data(), {&start_times, 0}, bytes);
    wait();
    std::vector<double> seconds(dispatches.size());
    for (size_t i = 0; i + 1 < seconds.size(); ++i) {
      seconds[i] = 1e-9 * static_cast<double>(nanoseconds[i + 1] - nanoseconds[i]);
      rest -= seconds[i];
    }
    seconds.back() = rest;
    return seconds;
  }

  double time_launches(size_t count, const std::function<void()>& launch_all) {
    const Event before(context_, /*flags=*/0);
    const Event after(context_, /*flags=*/0);
    // Holds the stream up while the next calls are made, so that they are not timed.
    const auto sleep = [](void* microseconds) {
      usleep(reinterpret_cast<uintptr_t>(microseconds));
    };
    cu().LaunchHostFunc(stream_, sleep, reinterpret_cast<void*>(100 + 5 * count));
    cu().EventRecord(before.get(), stream_);
    launch_all();
    cu().EventRecord(after.get(), stream_);
    wait();
    float milliseconds = 0;
    cu().EventElapsedTime(&milliseconds, before.get(), after.get());
    return 1e-3 * milliseconds;
  }

  // The graph is built node by node. Capturing the stream would make it an error for any other
  // thread to synchronise the device meanwhile, as PyTorch's users do.
  std::unique_ptr<CommandGraph> make_graph(std::span<const Dispatch> dispatches,
                                           Address start_times) const {
    auto commands = std::make_unique<CudaCommandGraph>(context_);
    if (dispatches.empty()) return commands;
    const Current current(context_);
    Owned<GraphHandle, &EntryPoints::GraphDestroy> graph(context_);
    cu().GraphCreate(graph.place(), 0);
    NodeHandle last = nullptr;
    for (size_t i = 0; i < dispatches.size(); ++i) {
      const Address start_time = start_times != 0 ? start_times + i * sizeof(uint64_t) : 0;
      last = add_node(graph.get(), Launch(dispatches[i], start_time), last);
    }
    cu().GraphInstantiateWithFlags(commands->executable.place(), graph.get(), 0);
    return commands;
  }

  // The caller's graph would keep the addresses of memory that later runs reuse or free.
  void refuse_capture(StreamHandle stream) const {
    const Current current(context_);
    int is_capturing = 0;
    cu().StreamIsCapturing(stream, &is_capturing);
    if (is_capturing != 0) fail("a run cannot be captured in a CUDA graph; it replays its own");
  }

  void start(const Dispatch& dispatch, bool overlaps) {
    static constexpr LaunchAttribute kOverlap{LaunchAttributeId::ProgrammaticStreamSerialization,
                                              {{1}}};
    Launch launch(dispatch);
    const LaunchConfig config{launch.geometry, stream_, overlaps ? &kOverlap : nullptr,
                              overlaps ? 1U : 0U};
    cu().LaunchKernelEx(&config, launch.function.handle, launch.arguments.data(), nullptr);
  }

  NodeHandle add_node(GraphHandle graph, Launch launch, NodeHandle before) const {
    const KernelNode kernel{launch.function.handle, launch.geometry, launch.arguments.data()};
    const bool waits = before != nullptr && !overlaps_;
    NodeHandle node = nullptr;
    cu().GraphAddKernelNode_v2(&node, graph, waits ? &before : nullptr, waits ? 1 : 0, &kernel);
    if (launch.function.cluster > 0) {
      const LaunchAttributeValue size{{launch.function.cluster, 1, 1}};
      cu().GraphKernelNodeSetAttribute(node, LaunchAttributeId::ClusterDimension, &size);
    }
    if (before != nullptr && overlaps_) {
      cu().GraphAddDependencies_v2(graph, &before, &node, &kProgrammaticEdge, 1);
    }
    return node;
  }

  ContextHandle context_;
  bool overlaps_;
  Owned<StreamHandle, &EntryPoints::StreamDestroy_v2> own_stream_;
  StreamHandle stream_ = nullptr;
  Staging staging_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(ContextHandle context, bool overlaps) {
  const Current current(context);
  return std::make_unique<CudaQueue>(context, overlaps);
}

}  // namespace kiln::gpu::cuda
