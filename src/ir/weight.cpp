#include "ir/weight.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/memory_budget.h"

namespace kiln {

// malloc would keep the memory of a weight that is freed between two that live on.
Tensor allocate_weight(DType dtype, const Sizes& sizes) {
  constexpr int64_t kLarge = 128 << 10;
  const int64_t bytes = element_count(sizes) * size_of(dtype);
  if (bytes < kLarge) return {dtype, sizes};
  MemoryCharge charge(bytes);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) fail("not enough memory for {} bytes", bytes);
  madvise(data, bytes, MADV_HUGEPAGE);
  auto unmap = [charge = std::move(charge)](void* pages) { munmap(pages, charge.bytes()); };
  return {dtype, sizes, data, std::shared_ptr<void>(data, std::move(unmap))};
}

}  // namespace kiln
