#include "ir/type.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace kiln {

Dim element_count(const Shape& shape) {
  if (std::find(shape.begin(), shape.end(), Dim(0)) != shape.end()) return 0;
  Dim count = 1;
  for (const Dim& dim : shape) count *= dim;
  return count;
}

int64_t element_count(const Sizes& sizes) {
  // Zeros stay out of the product, so that an empty tensor's strides cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  bool overflows = false;
  for (const int64_t size : sizes) {
    if (size < 0) fail("shape {} has a negative size", to_string(sizes));
    empty = empty || size == 0;
    overflows =
        overflows || size > kMaxSize || (size != 0 && __builtin_mul_overflow(count, size, &count));
  }
  if (overflows || (!empty && count > kMaxSize)) fail("shape {} is too large", to_string(sizes));
  return empty ? 0 : count;
}

bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Dim& dim) { return dim.is_constant(); });
}

Shape to_shape(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

Sizes to_sizes(const Shape& shape) {
  if (!is_static(shape)) fail("shape {} must be constant", to_string(shape));
  return evaluate(shape, {});
}

Sizes evaluate(const Shape& shape, const Bindings& bindings) {
  Sizes sizes(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) sizes[i] = shape[i].evaluate(bindings);
  return sizes;
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Axes all_axes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (int i = 0; i < permutation.size(); ++i) result[permutation[i]] = i;
  return result;
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, [](const Dim& dim) { return to_string(dim); }) + "]";
}

std::string to_string(const Sizes& sizes) { return to_string(to_shape(sizes)); }
std::string to_string(const Axes& axes) { return to_string(Shape(axes.begin(), axes.end())); }
std::string to_string(const Type& type) {
  return std::string(name(type.dtype)) + to_string(type.shape);
}

}  // namespace kiln
