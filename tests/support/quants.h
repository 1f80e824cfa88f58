#pragma once

#include <random>

#include "ir/tensor.h"

namespace kiln::testing {

// They use the whole range of `dtype`.
inline Tensor random_quants(DType dtype, const Sizes& sizes) {
  std::mt19937 generator(element_count(sizes));
  std::vector<int64_t> values(element_count(sizes));
  for (int64_t& value : values) {
    value = lowest_integer(dtype) + static_cast<int64_t>(generator() % (1 << bit_width(dtype)));
  }
  return Tensor::from_integers(dtype, sizes, values);
}

}  // namespace kiln::testing
