#include "ops/fold_dims.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ir/condition.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/reduce.h"

namespace kiln {
namespace {

using Operands = std::vector<DimTensor>;

bool is_small(const Type& type) {
  return is_static(type.shape) && element_count(type.shape).constant() <= kMaxDimElements;
}

// The span in which a type holds every whole number.
std::pair<int64_t, int64_t> whole_numbers(DType dtype) {
  if (!is_float(dtype))
    return {lowest_integer(dtype), std::min<uint64_t>(highest_integer(dtype), INT64_MAX)};
  if (is_storage_only(dtype)) return {1, 1};
  return {-(int64_t{1} << digits(dtype)), int64_t{1} << digits(dtype)};
}

// Whether `dtype` holds `dim` without wrapping or rounding.
bool fits(const Dim& dim, DType dtype) {
  if (!dim.is_constant() && size_of(dtype) >= 4) return is_signed(dtype) || dim.lower() >= 0;
  const auto [lowest, highest] = whole_numbers(dtype);
  return dim.lower() >= lowest && dim.upper() <= highest;
}

Dim magnitude(const Dim& x) { return max(x, -x); }
Dim sign(const Dim& x) { return min(max(x, -1), 1); }
Dim is_nonzero(const Dim& x) { return (!equal(x, 0)).indicator(); }

Dim truncating_div(const Dim& a, const Dim& b) {
  const Dim sign_of_a = a.lower() >= 0 ? 1 : a.upper() <= 0 ? -1 : sign(a);
  return sign_of_a * sign(b) * floor_div(magnitude(a), magnitude(b));
}

std::optional<Dim> divide(DType dtype, const Dim& a, const Dim& b) {
  if (!is_float(dtype)) return truncating_div(a, b);
  if (never(equal(b, 0)) && floor_mod(a, b) == 0) return floor_div(a, b);
  return std::nullopt;
}

std::optional<Dim> apply_logical(Fn fn, const Shape& x) {
  switch (fn) {
    case Fn::Not: return 1 - x[0];
    case Fn::And: return min(x[0], x[1]);
    case Fn::Or: return max(x[0], x[1]);
    case Fn::Xor: return magnitude(x[0] - x[1]);
    default: return std::nullopt;
  }
}

std::optional<Dim> apply(Fn fn, DType dtype, const Shape& x) {
  switch (fn) {
    case Fn::Neg: return -x[0];
    case Fn::Abs: return magnitude(x[0]);
    case Fn::Floor:
    case Fn::Ceil:
    case Fn::Round: return x[0];
    case Fn::Add: return x[0] + x[1];
    case Fn::Sub: return x[0] - x[1];
    case Fn::Mul: return x[0] * x[1];
    case Fn::Div: return divide(dtype, x[0], x[1]);
    case Fn::Rem:
      if (is_float(dtype) && !never(equal(x[1], 0))) return std::nullopt;
      return (x[0] - truncating_div(x[0], x[1]) * x[1]) * is_nonzero(x[1]);
    case Fn::Min: return min(x[0], x[1]);
    case Fn::Max: return max(x[0], x[1]);
    case Fn::Equal: return equal(x[0], x[1]).indicator();
    case Fn::Less: return (!at_least(x[0], x[1])).indicator();
    case Fn::LessEqual: return at_most(x[0], x[1]).indicator();
    case Fn::Select: return x[0] * x[1] + (1 - x[0]) * x[2];
    default: return dtype == DType::Bool ? apply_logical(fn, x) : std::nullopt;
  }
}

// A tensor that counts up from `first`.
Tensor positions(const Sizes& sizes, int64_t first = 0) {
  Tensor tensor(DType::I64, sizes);
  std::iota(tensor.mutable_data<int64_t>(), tensor.mutable_data<int64_t>() + tensor.count(), first);
  return tensor;
}

std::vector<int64_t> move_positions(const Op& op, const Tensors& inputs, const Sizes& sizes) {
  Bindings none;
  return evaluate(op, inputs, {{DType::I64, to_shape(sizes)}}, none)[0].integers();
}

// For each element of a tensor of sizes `to`, the element of `from` that broadcasts to it.
std::vector<int64_t> broadcast_positions(const Sizes& from, const Sizes& to) {
  return move_positions(Broadcast{to_shape(to)}, {positions(from)}, to);
}

bool is_index(const Op& op, size_t input) {
  return (op.as<Gather>() != nullptr && input >= 1) || (op.as<Scatter>() != nullptr && input >= 2);
}

// Runs the op on the positions of the elements, to see where each one ends up.
std::optional<Shape> fold_movement(const Op& op, const Operands& inputs, const Sizes& sizes) {
  Shape pool;
  Tensors stand_ins;
  for (const DimTensor& input : inputs) {
    if (is_index(op, stand_ins.size())) {
      if (!is_static(input.elements)) return std::nullopt;
      stand_ins.push_back(Tensor::from_integers(DType::I64, input.sizes, to_sizes(input.elements)));
    } else {
      stand_ins.push_back(positions(input.sizes, std::ssize(pool)));
      pool.insert(pool.end(), input.elements.begin(), input.elements.end());
    }
  }
  Shape elements;
  for (const int64_t position : move_positions(op, stand_ins, sizes))
    elements.push_back(pool[position]);
  return elements;
}

std::optional<Shape> fold_pointwise(Fn fn, const Operands& inputs, const Sizes& sizes) {
  std::vector<Shape> arguments(element_count(sizes));
  for (const DimTensor& input : inputs) {
    const std::vector<int64_t> sources = broadcast_positions(input.sizes, sizes);
    for (size_t i = 0; i < sources.size(); ++i) arguments[i].push_back(input.elements[sources[i]]);
  }
  Shape elements;
  for (const Shape& x : arguments) {
    const std::optional<Dim> element = apply(fn, inputs[0].dtype, x);
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

Dim combine(Reduction reduction, const Dim& a, const Dim& b) {
  if (reduction == Reduction::Sum) return a + b;
  if (reduction == Reduction::Product) return a * b;
  return reduction == Reduction::Min ? min(a, b) : max(a, b);
}

std::optional<Shape> fold_reduce(Reduction reduction, const DimTensor& input, const Sizes& sizes) {
  if (input.elements.empty()) return std::nullopt;
  // Targets first appear in rising order.
  Shape elements;
  const std::vector<int64_t> targets = broadcast_positions(sizes, input.sizes);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] == elements.size()) {
      elements.push_back(input.elements[i]);
    } else {
      elements[targets[i]] = combine(reduction, elements[targets[i]], input.elements[i]);
    }
  }
  return elements;
}

std::optional<Shape> fold_arithmetic(const Op& op, const Operands& inputs, const Sizes& sizes) try {
  if (const auto* pointwise = op.as<Pointwise>())
    return fold_pointwise(pointwise->fn, inputs, sizes);
  if (const auto* reduce = op.as<Reduce>()) return fold_reduce(reduce->reduction, inputs[0], sizes);
  Shape elements = inputs[0].elements;
  if (op.as<Cast>()->to == DType::Bool)
    std::transform(elements.begin(), elements.end(), elements.begin(), is_nonzero);
  return elements;
} catch (const Error&) {
  return std::nullopt;  // a Dim overflows where the op wraps
}

template <class... T>
bool is_any_of(const Op& op) {
  return (... || (op.as<T>() != nullptr));
}

bool is_movement(const Op& op) {
  if (const auto* scatter = op.as<Scatter>()) return !scatter->reduction;
  return is_any_of<Reshape, Transpose, Broadcast, Slice, Concat, Pad, Gather>(op);
}

}  // namespace

std::optional<DimTensor> as_dims(Value value) {
  if (const auto* dims = value.made_by<DimTensor>()) return *dims;
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || tensor->count() > kMaxDimElements) return std::nullopt;
  DimTensor dims = {tensor->dtype(), tensor->sizes(), to_shape(tensor->integers())};
  const std::vector<double> numbers = tensor->doubles();
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] != std::trunc(numbers[i]) || !fits(dims.elements[i], dims.dtype))
      return std::nullopt;
  }
  return dims;
}

bool is_shape_arithmetic(const Op& op, const Types& inputs, const Types& results) {
  return (is_movement(op) || is_any_of<Pointwise, Cast, Reduce>(op)) &&
         std::all_of(inputs.begin(), inputs.end(), is_small) && is_small(results[0]) &&
         op.symbolic_dims().empty();
}

std::optional<DimTensor> fold_dims(const Op& op, const Operands& inputs, const Type& result) {
  const Sizes sizes = to_sizes(result.shape);
  std::optional<Shape> elements =
      is_movement(op) ? fold_movement(op, inputs, sizes) : fold_arithmetic(op, inputs, sizes);
  if (!elements) return std::nullopt;
  // What Bool arithmetic gives is 0 or 1, even where its bounds do not show it.
  const auto fits_result = [&](const Dim& dim) {
    return result.dtype == DType::Bool || fits(dim, result.dtype);
  };
  if (!std::all_of(elements->begin(), elements->end(), fits_result)) return std::nullopt;
  return DimTensor{result.dtype, sizes, std::move(*elements)};
}

}  // namespace kiln
