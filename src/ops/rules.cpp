#include "ops/rules.h"

#include <algorithm>

#include "base/error.h"
#include "ir/condition.h"

namespace kiln {

void expect_operands(std::string_view op, const Types& inputs, size_t count) {
  if (inputs.size() == count) return;
  fail("{} takes {} operand{}, but has {}", op, count, count == 1 ? "" : "s", inputs.size());
}

void expect_same_dtype(std::string_view op, const Type& a, const Type& b) {
  if (a.dtype == b.dtype) return;
  fail("{} needs one element type, but has {} and {}", op, to_string(a), to_string(b));
}

void expect_number(std::string_view op, const Type& x) {
  if (x.dtype == DType::Bool) fail("{} takes numbers, but has {}", op, to_string(x));
  expect_arithmetic(op, x);
}

void expect_arithmetic(std::string_view op, const Type& x) {
  if (is_storage_only(x.dtype)) {
    fail("{} cannot compute with {}; cast or dequantise it first", op, to_string(x));
  }
}

void expect_entries(std::string_view op, std::string_view what, size_t entries, int rank) {
  if (entries == rank) return;
  fail("{} needs {} for {} axes, but has {}", op, what, rank, entries);
}

void expect_distinct_axes(std::string_view op, const Axes& axes, const Type& x) {
  std::vector<bool> seen(x.rank());
  for (const int axis : axes) {
    if (axis < 0 || axis >= x.rank()) fail("{}: {} has no axis {}", op, to_string(x), axis);
    if (seen[axis]) fail("{}: axis {} is repeated in {}", op, axis, to_string(axes));
    seen[axis] = true;
  }
}

void expect_shape(std::string_view op, const Type& x, const Shape& shape, bool broadcasts) {
  const auto fits = [&](const Dim& size, const Dim& wanted) {
    return may_agree(size, wanted) || (broadcasts && size == 1);
  };
  if (!std::ranges::equal(x.shape, shape, fits)) {
    fail("{} needs an operand that fits {}, not {}", op, to_string(shape), to_string(x));
  }
}

void expect_not_negative(std::string_view op, std::string_view what, const Shape& sizes) {
  for (const Dim& size : sizes) {
    if (size.upper() < 0) fail("{}: the {} {} must not be negative", op, what, to_string(sizes));
  }
}

bool may_agree(const Dim& a, const Dim& b) { return a == b || !never(equal(a, b)); }

const Dim& plainer(const Dim& a, const Dim& b) {
  return b.is_constant() && !a.is_constant() ? b : a;
}

Types types_of(const Tensors& tensors) {
  Types types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

Shape bound(const Shape& shape, const Evaluation& e) {
  Shape result;
  result.reserve(shape.size());
  for (const Dim& dim : shape) result.emplace_back(e.size(dim));
  return result;
}

Tensor& output_of_type(const Type& expected, Evaluation& e) {
  Tensor& output = e.output();
  if (output.type() != expected) {
    fail("operands of {} give {}, where {} is expected",
         join(e.inputs(), [](const Tensor& x) { return to_string(x.type()); }), to_string(expected),
         to_string(output.type()));
  }
  return output;
}

}  // namespace kiln
