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
  explicit Launch(const Dispatch& dispatch)
      : function(*static_cast<const CudaFunction*>(dispatch.function)),
        geometry{{static_cast<unsigned>(dispatch.groups), 1, 1},
                 {function.threads, 1, 1},
                 function.shared_bytes},
        values(dispatch.arguments.size()),
        arguments(values.size()) {
    for (size_t i = 0; i < values.size(); ++i) {
      const KernelArgument word = dispatch.arguments[i];
      // The driver reads as many bytes as the parameter has: the low ones, for an int.
      values[i] = word.memory != nullptr ? locate(word) : word.value;
      arguments[i] = &values[i];
    }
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

  // The graph is built node by node. Capturing the stream would make it an error for any other
  // thread to synchronise the device meanwhile, as PyTorch's users do.
  std::unique_ptr<CommandGraph> record(std::span<const Dispatch> dispatches) override {
    auto commands = std::make_unique<CudaCommandGraph>(context_);
    if (dispatches.empty()) return commands;
    const Current current(context_);
    Owned<GraphHandle, &EntryPoints::GraphDestroy> graph(context_);
    cu().GraphCreate(graph.place(), 0);
    NodeHandle last = nullptr;
    for (const Dispatch& dispatch : dispatches) last = add_node(graph.get(), dispatch, last);
    cu().GraphInstantiateWithFlags(commands->executable.place(), graph.get(), 0);
    return commands;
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

  double time(const Dispatch& dispatch) override {
    const Current current(context_);
    const Event before(context_, /*flags=*/0);
    const Event after(context_, /*flags=*/0);
    // Holds the stream up while the next three calls are made, so that they are not timed.
    cu().LaunchHostFunc(stream_, [](void*) { usleep(100); }, nullptr);
    cu().EventRecord(before.get(), stream_);
    start(dispatch, /*overlaps=*/false);
    cu().EventRecord(after.get(), stream_);
    staging_.finish();
    float milliseconds = 0;
    cu().EventElapsedTime(&milliseconds, before.get(), after.get());
    return 1e-3 * milliseconds;
  }

 private:
  void start(const Dispatch& dispatch, bool overlaps) {
    static constexpr LaunchAttribute kOverlap{LaunchAttributeId::ProgrammaticStreamSerialization,
                                              {{1}}};
    Launch launch(dispatch);
    const LaunchConfig config{launch.geometry, stream_, overlaps ? &kOverlap : nullptr,
                              overlaps ? 1U : 0U};
    cu().LaunchKernelEx(&config, launch.function.handle, launch.arguments.data(), nullptr);
  }

  NodeHandle add_node(GraphHandle graph, const Dispatch& dispatch, NodeHandle before) const {
    Launch launch(dispatch);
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
