#include "targets/gpu/module.h"

#include <span>
#include <unordered_set>

#include "ir/deferred.h"
#include "targets/gpu/drivers.h"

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

// Weights that will share an allocation.
struct Block {
  std::vector<Upload> uploads;
  std::vector<std::shared_ptr<DeviceWeights::Copy>> copies;
  int64_t bytes = 0;
};

// The first with room for a weight of `bytes`, or a new one.
Block& block_for(std::vector<Block>& blocks, const DeviceInfo& device, int64_t bytes) {
  expect_one_piece(device, "a weight", bytes,
                   R"(use another device, or precision "f16" if it is a product's, in f32)");
  const auto found = std::ranges::find_if(blocks, [&](const Block& block) {
    return std::max<int64_t>(bytes, 1) <= device.largest_allocation - block.bytes;
  });
  return found != blocks.end() ? *found : blocks.emplace_back();
}

}  // namespace

DeviceWeights::Copies DeviceWeights::place(Device& device, const std::vector<Buffer*>& constants,
                                           int threads) {
  std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
  Copies placed;
  std::vector<Block> blocks;
  for (const Buffer* constant : constants) {
    checked_index(constant->contents.count());
    std::weak_ptr<const Copy>& known = copies_[identity(constant->contents)];
    if ((placed[constant] = known.lock())) continue;
    const int64_t bytes = constant->contents.byte_count();
    Block& block = block_for(blocks, device.info(), bytes);
    known = placed[constant] =
        block.copies.emplace_back(std::make_shared<Copy>(Copy{nullptr, block.bytes}));
    block.uploads.push_back({constant->contents, block.bytes});
    block.bytes += round_up(bytes, kAlignment).constant();
  }
  for (Block& block : blocks) {
    const std::shared_ptr<Memory> memory =
        device.allocate(std::min(block.bytes + kAlignment, device.info().largest_allocation));
    for (const auto& copy : block.copies) copy->memory = memory;
    upload_all(device, *memory, block.uploads, threads);
  }
  return placed;
}

Module::Module(Shared& shared, const Program& program, const Kernels& kernels)
    : device_(shared.device), can_fail_(kernels.can_fail) {
  // First, since a kernel that is too large would make the rest useless.
  functions_ = device_.build(kernels.sources, shared.threads, shared.kernels);
  const auto [of_kernels, of_host] = constants_of(program);
  weights_ = shared.on_device.place(device_, of_kernels, shared.threads);
  const std::unordered_set<const Buffer*> kept(of_host.begin(), of_host.end());
  for (Buffer* constant : of_kernels) {
    if (!kept.contains(constant)) constant->contents = {};
  }
  parallel_for(shared.on_host.place(contents_of(of_host)), shared.threads);
}

KernelArgument Module::address(const Buffer& constant) const {
  const auto& [memory, offset] = *weights_.at(&constant);
  return {memory.get(), offset};
}

}  // namespace kiln::gpu
