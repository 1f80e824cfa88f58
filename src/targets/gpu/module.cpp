#include "targets/gpu/module.h"

#include <unordered_set>

namespace kiln::gpu {
namespace {

constexpr int64_t kAlignment = 256;

// Who reads which constants.
struct Readers {
  std::vector<Buffer*> of_kernels;  // in the order of a run, with repeats
  std::unordered_set<const Buffer*> of_host;

  void find(const Program& program) {
    for (const Segment& segment : program.segments) {
      for (const Step& step : segment.steps) find(step);
    }
    for (const View& result : program.results) of_host.insert(result.buffer.get());
  }

  void find(const Step& step) {
    if (const auto* kernel = std::get_if<KernelCall>(&step.call)) {
      for (const auto& [buffer, value] : kernel->launch.arguments) {
        if (buffer && buffer->kind == Buffer::Kind::Constant) of_kernels.push_back(buffer.get());
      }
    } else if (const auto* call = std::get_if<HostCall>(&step.call)) {
      for (const View& input : call->inputs) of_host.insert(input.buffer.get());
      for (const Program& region : call->regions) find(region);
    }
  }
};

}  // namespace

Module::Module(Device& device, const Program& program, const Kernels& kernels, int threads,
               KernelCache& cache)
    : device_(device), can_fail_(kernels.can_fail) {
  upload_weights(program);
  functions_ = device.build(kernels.sources, threads, cache);
}

void Module::upload_weights(const Program& program) {
  Readers readers;
  readers.find(program);
  int64_t bytes = 0;
  for (const Buffer* constant : readers.of_kernels) {
    checked_index(constant->contents.count());
    if (offsets_.try_emplace(constant, bytes).second) {
      bytes += round_up(constant->contents.byte_count(), kAlignment).constant();
    }
  }
  weights_ = device_.allocate(bytes + kAlignment);

  const std::unique_ptr<Queue> queue = device_.make_queue();
  for (const auto& [constant, offset] : offsets_) {
    const Tensor& contents = constant->contents;
    if (contents.count() > 0)
      queue->upload(address(*constant), contents.data(), contents.byte_count());
  }
  queue->wait();
  for (Buffer* constant : readers.of_kernels) {
    if (!readers.of_host.contains(constant)) constant->contents = {};
  }
}

}  // namespace kiln::gpu
