#include "targets/cpu/weight_store.h"

#include <algorithm>

namespace kiln::cpu {

Tensor WeightStore::allocate(DType dtype, const Sizes& sizes) {
  constexpr int64_t kFirstBlock = int64_t{256} << 10;
  constexpr int64_t kLargestBlock = int64_t{256} << 20;
  const int64_t bytes = (element_count(sizes) * size_of(dtype) + 63) / 64 * 64;
  if (!block_ || used_ + bytes > capacity_) {
    // Blocks can grow quickly, because pages that are never touched cost nothing.
    capacity_ = std::max(bytes, std::clamp(16 * capacity_, kFirstBlock, kLargestBlock));
    block_ = std::make_shared<Arena>();
    block_->reserve(capacity_);
    used_ = 0;
  }
  const std::byte* data = block_->data() + used_;
  used_ += bytes;
  return {dtype, sizes, data, block_};
}

}  // namespace kiln::cpu
