#include "ir/weight.h"

#include <sys/mman.h>

#include "base/error.h"

namespace kiln {

// malloc would keep the memory of a weight that is freed between two that live on.
Tensor allocate_weight(DType dtype, const Sizes& sizes) {
  constexpr int64_t kLarge = 128 << 10;
  const int64_t bytes = element_count(sizes) * size_of(dtype);
  if (bytes < kLarge) return {dtype, sizes};
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) fail("not enough memory for {} bytes", bytes);
  madvise(data, bytes, MADV_HUGEPAGE);
  return {dtype, sizes, data,
          std::shared_ptr<void>(data, [bytes](void* pages) { munmap(pages, bytes); })};
}

}  // namespace kiln
