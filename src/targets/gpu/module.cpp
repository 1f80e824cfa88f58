#include "targets/gpu/module.h"

#include <span>
#include <unordered_set>

#include "ir/deferred.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kBatchBytes = 32 << 20;  // of weights on the host at once

struct Upload {
  Tensor weight;
  int64_t offset;
};

void upload_batch(Device& device, const Memory& memory, std::span<Upload> batch, int threads) {
  std::vector<Tensor*> weights;
  for (Upload& upload : batch) weights.push_back(&upload.weight);
  parallel_for(WeightStore().place(weights), threads);
  const std::unique_ptr<Queue> queue = device.make_queue();
  for (const auto& [weight, offset] : batch) {
    if (weight.count() > 0) queue->upload({&memory, offset}, weight.data(), weight.byte_count());
  }
  queue->wait();
  for (Tensor* weight : weights) *weight = {};
}

void upload_all(Device& device, const Memory& memory, std::span<Upload> uploads, int threads) {
  while (!uploads.empty()) {
    const int64_t end = uploads[0].offset + kBatchBytes;
    const size_t count =
        std::ranges::lower_bound(uploads, end, {}, &Upload::offset) - uploads.begin();
    upload_batch(device, memory, uploads.first(count), threads);
    uploads = uploads.subspan(count);
  }
}

}  // namespace

DeviceWeights::Copies DeviceWeights::place(Device& device, const std::vector<Buffer*>& constants,
                                           int threads) {
  std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
  Copies placed;
  std::vector<std::shared_ptr<Copy>> fresh;
  std::vector<Upload> uploads;
  int64_t bytes = 0;
  for (const Buffer* constant : constants) {
    checked_index(constant->contents.count());
    std::weak_ptr<const Copy>& known = copies_[identity(constant->contents)];
    if ((placed[constant] = known.lock())) continue;
    known = placed[constant] = fresh.emplace_back(std::make_shared<Copy>(Copy{nullptr, bytes}));
    uploads.push_back({constant->contents, bytes});
    bytes += round_up(constant->contents.byte_count(), kAlignment).constant();
  }
  if (fresh.empty()) return placed;
  const std::shared_ptr<Memory> memory = device.allocate(bytes + kAlignment);
  for (const auto& copy : fresh) copy->memory = memory;
  upload_all(device, *memory, uploads, threads);
  return placed;
}

Module::Module(Shared& shared, const Program& program, const Kernels& kernels)
    : device_(shared.device), can_fail_(kernels.can_fail) {
  const auto [of_kernels, of_host] = constants_of(program);
  weights_ = shared.on_device.place(device_, of_kernels, shared.threads);
  const std::unordered_set<const Buffer*> kept(of_host.begin(), of_host.end());
  for (Buffer* constant : of_kernels) {
    if (!kept.contains(constant)) constant->contents = {};
  }
  parallel_for(shared.on_host.place(contents_of(of_host)), shared.threads);
  functions_ = device_.build(kernels.sources, shared.threads, shared.kernels);
}

KernelArgument Module::address(const Buffer& constant) const {
  const auto& [memory, offset] = *weights_.at(&constant);
  return {memory.get(), offset};
}

}  // namespace kiln::gpu
