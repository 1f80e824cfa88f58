#include "targets/gpu/cuda/queue.h"

#include <unistd.h>

#include "targets/gpu/cuda/staging.h"

namespace kiln::gpu::cuda {
namespace {

Address locate(KernelArgument word) {
  return static_cast<const CudaMemory*>(word.memory)->address.get() + word.value;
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
    std::ranges::transform(dispatch.arguments, values.begin(), [](KernelArgument word) {
      return word.memory != nullptr ? locate(word) : word.value;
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

using Stream = Owned<StreamHandle, &EntryPoints::StreamDestroy_v2>;

StreamHandle create(Stream& stream) {
  cu().StreamCreate(stream.place(), kNonBlockingStream);
  return stream.get();
}

class CudaQueue final : public SharedQueue {
 public:
  CudaQueue(ContextHandle context, bool overlaps, bool is_shared)
      : context_(context),
        overlaps_(overlaps),
        own_stream_(context),
        stream_(is_shared ? default_stream() : create(own_stream_)),
        staging_(context, stream_),
        copied_in_(context) {}

  ~CudaQueue() override {
    if (is_forked_child()) return;
    const Current current(context_);
    cu().StreamSynchronize.unchecked(stream_);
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

  void copy_in(KernelArgument to, const Tensor& from) override {
    if (from.byte_count() == 0) return;
    const Current current(context_);
    cu().MemcpyDtoDAsync_v2(locate(to), address_of(from), from.byte_count(), stream_);
    cu().EventRecord(copied_in_.get(), stream_);
  }

  void copy_out(Tensor& to, KernelArgument from) override {
    if (to.byte_count() == 0) return;
    const Current current(context_);
    cu().MemcpyDtoDAsync_v2(address_of(to), locate(from), to.byte_count(), stream_);
  }

  void wait_for_copies_in() override {
    const Current current(context_);
    cu().EventSynchronize(copied_in_.get());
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
  Stream own_stream_;
  StreamHandle stream_;
  Staging staging_;
  Event copied_in_;
};

}  // namespace

std::unique_ptr<SharedQueue> make_queue(ContextHandle context, bool overlaps, bool is_shared) {
  const Current current(context);
  return std::make_unique<CudaQueue>(context, overlaps, is_shared);
}

}  // namespace kiln::gpu::cuda
