#include "targets/cpu/weight_store.h"

#include <algorithm>

#include "base/memory_budget.h"

namespace kiln::cpu {

Tensor WeightStore::allocate(DType dtype, const Sizes& sizes) {
  constexpr int64_t kFirstBlock = int64_t{256} << 10;
  constexpr int64_t kLargestBlock = int64_t{256} << 20;
  const int64_t bytes = (element_count(sizes) * size_of(dtype) + 63) / 64 * 64;
  MemoryCharge charge(bytes);  // not the whole block, of which the rest is never touched
  if (!block_ || used_ + bytes > capacity_) {
    // Blocks can grow quickly, because pages that are never touched cost nothing.
    capacity_ = std::max(bytes, std::clamp(16 * capacity_, kFirstBlock, kLargestBlock));
    block_ = std::make_shared<Arena>();
    block_->reserve(capacity_);
    used_ = 0;
  }
  const std::byte* data = block_->data() + used_;
  used_ += bytes;
  using Owner = std::pair<std::shared_ptr<Arena>, MemoryCharge>;
  return {dtype, sizes, data, std::make_shared<Owner>(block_, std::move(charge))};
}

}  // namespace kiln::cpu
