#include "targets/gpu/cuda/queue.h"

#include <unistd.h>

#include "targets/gpu/cuda/staging.h"

namespace kiln::gpu::cuda {
namespace {

Address address_of(Word word) {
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
      const Word word = dispatch.arguments[i];
      // The driver reads as many bytes as the parameter has: the low ones, for an int.
      values[i] = word.memory != nullptr ? address_of(word) : word.value;
      arguments[i] = &values[i];
    }
  }

  const CudaFunction& function;
  Geometry geometry;
  std::vector<uint64_t> values;
  std::vector<void*> arguments;
};

struct CudaRecording final : Recording {
  explicit CudaRecording(ContextHandle context) : executable(context) {}

  Owned<ExecutableHandle, &EntryPoints::GraphExecDestroy> executable;  // null if it is empty
};

class Stream : public Owned<StreamHandle, &EntryPoints::StreamDestroy_v2> {
 public:
  explicit Stream(ContextHandle context) : Owned(context) {
    cu().StreamCreate(place(), kNonBlockingStream);
  }
};

class CudaQueue final : public Queue {
 public:
  CudaQueue(ContextHandle context, bool overlaps)
      : context_(context),
        overlaps_(overlaps),
        stream_(context),
        staging_(context, stream_.get()) {}

  ~CudaQueue() override {
    if (is_forked_child()) return;
    const Current current(context_);
    cu().StreamSynchronize.unchecked(stream_.get());
  }

  void upload(Word to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    const Current current(context_);
    staging_.upload(address_of(to), static_cast<const std::byte*>(from), bytes);
  }

  void download(void* to, Word from, int64_t bytes) override {
    if (bytes == 0) return;
    const Current current(context_);
    staging_.download(static_cast<std::byte*>(to), address_of(from), bytes);
  }

  void launch(std::span<const Dispatch> dispatches) override {
    const Current current(context_);
    for (const Dispatch& dispatch : dispatches) start(dispatch, overlaps_);
  }

  // The graph is built node by node. Capturing the stream would make it an error for any other
  // thread to synchronise the device meanwhile, as PyTorch's users do.
  std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches) override {
    auto recording = std::make_unique<CudaRecording>(context_);
    if (dispatches.empty()) return recording;
    const Current current(context_);
    Owned<GraphHandle, &EntryPoints::GraphDestroy> graph(context_);
    cu().GraphCreate(graph.place(), 0);
    NodeHandle last = nullptr;
    for (const Dispatch& dispatch : dispatches) last = add_node(graph.get(), dispatch, last);
    cu().GraphInstantiateWithFlags(recording->executable.place(), graph.get(), 0);
    return recording;
  }

  void replay(const Recording& recording) override {
    ExecutableHandle executable = static_cast<const CudaRecording&>(recording).executable.get();
    if (executable == nullptr) return;
    const Current current(context_);
    cu().GraphLaunch(executable, stream_.get());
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
    cu().LaunchHostFunc(stream_.get(), [](void*) { usleep(100); }, nullptr);
    cu().EventRecord(before.get(), stream_.get());
    start(dispatch, /*overlaps=*/false);
    cu().EventRecord(after.get(), stream_.get());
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
    const LaunchConfig config{launch.geometry, stream_.get(), overlaps ? &kOverlap : nullptr,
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
  Stream stream_;
  Staging staging_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(ContextHandle context, bool overlaps) {
  return std::make_unique<CudaQueue>(context, overlaps);
}

}  // namespace kiln::gpu::cuda
