#pragma once

#include <string>
#include <vector>

#include "base/dtype.h"
#include "ir/dim.h"

namespace kiln {

using Shape = std::vector<Dim>;
using Sizes = std::vector<int64_t>;  // a shape within one run
using Axes = std::vector<int>;

struct Type {
  DType dtype;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  friend bool operator==(const Type&, const Type&) = default;
};

Dim element_count(const Shape& shape);
int64_t element_count(const Sizes& sizes);  // throws if a size is negative or it exceeds kMaxSize
bool is_static(const Shape& shape);
Shape to_shape(const Sizes& sizes);
Sizes to_sizes(const Shape& shape);  // throws unless is_static(shape)
Sizes evaluate(const Shape& shape, const Bindings& bindings);
Shape joined(Shape first, const Shape& second);

Axes all_axes(int rank);  // 0, 1, ..., rank - 1
Axes inverse(const Axes& permutation);

// result[i] = items[permutation[i]]
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Axes& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int axis : permutation) result.push_back(items[axis]);
  return result;
}

std::string to_string(const Shape& shape);  // "[1, 3, height]"
std::string to_string(const Sizes& sizes);
std::string to_string(const Axes& axes);
std::string to_string(const Type& type);  // "f32[1, 3, height]"

}  // namespace kiln
