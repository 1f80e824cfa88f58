#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ir/tensor.h"
#include "ops/reduce.h"

// Plain evaluation computes in a wide type that holds every element exactly: double, int64_t or
// uint64_t. It loads a few elements at a time, and rounds or wraps once, as it stores them.
namespace kiln {

// How many elements to widen at a time.
inline constexpr int64_t kChunk = 256;

// Calls `work` with a zero of the wide type of `dtype`.
template <class Work>
void with_wide_type(DType dtype, Work work) {
  if (is_float(dtype)) return work(double{});
  if (is_signed(dtype)) return work(int64_t{});
  return work(uint64_t{});
}

// These convert as Cast does. Offsets and strides count elements.
template <class Wide>
void load(const Tensor& from, int64_t offset, int64_t stride, int64_t count, Wide* values);
template <class Wide>
void load_picked(const Tensor& from, int64_t base, const int64_t* offsets, int64_t count, Wide fill,
                 Wide* values);  // a negative offset gives `fill`
template <class Wide>
void store(const Wide* values, int64_t count, Tensor& to, int64_t offset);

template <class Wide>
Wide element(const Tensor& from, int64_t offset) {
  Wide value;
  load(from, offset, 0, 1, &value);
  return value;
}

// Uninitialised wide values. Like a Tensor, it throws an Error if there is no memory for them.
template <class Wide>
class Scratch {
 public:
  explicit Scratch(Sizes sizes) : storage_(DType::U64, std::move(sizes)) {}
  Wide* data() { return storage_.mutable_data<Wide>(); }

 private:
  Tensor storage_;
};

// Integers wrap, which C++ promises only for unsigned ones.
template <class Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, double>;

template <class Wide>
Wide sum_of(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) + static_cast<Wrapping<Wide>>(b));
}

template <class Wide>
Wide product_of(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) * static_cast<Wrapping<Wide>>(b));
}

template <class Wide>
Wide combine(Reduction reduction, Wide a, Wide b) {
  switch (reduction) {
    case Reduction::Sum: return sum_of(a, b);
    case Reduction::Product: return product_of(a, b);
    case Reduction::Min: return b < a || std::isnan(b) ? b : a;
    case Reduction::Max: return b > a || std::isnan(b) ? b : a;
  }
  return a;
}

// result[width] = row[depth] times matrix[depth, width]
template <class Wide>
void row_times_matrix(const Wide* row, const Wide* matrix, int64_t depth, int64_t width,
                      Wide* __restrict result) {
  for (int64_t j = 0; j < width; ++j) result[j] = 0;
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < width; ++j) {
      result[j] = sum_of(result[j], product_of(row[k], matrix[k * width + j]));
    }
  }
}

}  // namespace kiln
