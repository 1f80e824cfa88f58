#include "targets/gpu/arena.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "targets/gpu/drivers.h"

namespace kiln::gpu {
namespace {

// The tensors that share one allocation.
struct BlockPlan {
  std::vector<std::pair<size_t, int64_t>> offsets;  // with the number of each
  int64_t bytes = 1;                                // so that even empty ones have an address
};

// Plans all that are left as one arena, keeps those that end within `max_bytes`, and leaves the
// rest for the next block. The first always stays, since it lies at 0.
std::vector<BlockPlan> plan_blocks(const std::vector<Lifetime>& tensors, int64_t max_bytes) {
  std::vector<BlockPlan> plans;
  std::vector<size_t> left(tensors.size());
  std::iota(left.begin(), left.end(), 0);
  while (!left.empty()) {
    BlockPlan& plan = plans.emplace_back();
    ArenaPlanner planner;
    for (const size_t i : std::exchange(left, {})) {
      const int64_t offset = planner.place(tensors[i]);
      if (offset + tensors[i].bytes > max_bytes) {
        left.push_back(i);
      } else {
        plan.offsets.emplace_back(i, offset);
        plan.bytes = std::max(plan.bytes, offset + tensors[i].bytes);
      }
    }
  }
  return plans;
}

}  // namespace

std::vector<KernelArgument> DeviceArena::place(Device& device,
                                               const std::vector<Lifetime>& tensors) {
  const int64_t max_bytes = device.info().largest_allocation;
  for (const Lifetime& tensor : tensors) {
    expect_one_piece(device.info(), "a tensor", tensor.bytes,
                     "use a smaller batch, smaller inputs or another device");
  }
  const std::vector<BlockPlan> plans = plan_blocks(tensors, max_bytes);
  blocks_.resize(std::max(blocks_.size(), plans.size()));
  std::vector<KernelArgument> addresses(tensors.size());
  needed_ = 0;
  for (size_t number = 0; number < plans.size(); ++number) {
    const auto& [offsets, bytes] = plans[number];
    Block& block = blocks_[number];
    if (bytes > block.capacity) {
      // Sizes that creep up would otherwise cost an allocation each.
      const int64_t capacity = std::clamp(block.capacity * 5 / 4, bytes, max_bytes);
      block = {};
      block = {device.allocate(capacity), capacity};
    }
    for (const auto& [i, offset] : offsets) addresses[i] = {block.memory.get(), offset};
    needed_ += bytes;
  }
  return addresses;
}

int64_t DeviceArena::capacity() const {
  int64_t bytes = 0;
  for (const Block& block : blocks_) bytes += block.capacity;
  return bytes;
}

}  // namespace kiln::gpu
