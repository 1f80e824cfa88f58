#pragma once

#include <memory>

#include "ir/tensor.h"
#include "runtime/arena.h"

namespace kiln::cpu {

// Memory for packed weights. They lie back to back, in the order in which a run reads them, so
// that they share huge pages and one layer's prefetch runs on into the next.
class WeightStore {
 public:
  Tensor allocate(DType dtype, const Sizes& sizes);  // uninitialised

 private:
  std::shared_ptr<Arena> block_;
  int64_t capacity_ = 0;
  int64_t used_ = 0;
};

}  // namespace kiln::cpu
