#include "ops/fold.h"

#include <algorithm>

#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/fold_dims.h"
#include "ops/fused.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/quantize.h"
#include "ops/window.h"

namespace kiln {
namespace {

using Ops = std::vector<Op>;

constexpr double kAlwaysSmall = 1 << 16;  // elements
constexpr double kMaxGrowth = 4;          // which lets weights be padded
constexpr double kMaxPattern =
    1 << 12;  // elements of a Broadcast or Iota, which targets get for free
constexpr double kMaxMultiplyAdds = 1 << 22;
constexpr double kMaxDequantized = 1 << 10;  // elements

// Of a static shape. A double cannot overflow.
double count_of(const Shape& shape, size_t first_axis = 0) {
  double count = 1;
  for (size_t axis = first_axis; axis < shape.size(); ++axis)
    count *= static_cast<double>(shape[axis].constant());
  return count;
}

double multiply_adds_per_element(const Op& op, const Values& inputs) {
  if (op.as<MatMul>() != nullptr) return count_of({inputs[0].shape().back()});
  if (op.as<Conv>() != nullptr) return count_of(inputs[1].shape(), 1);
  if (const auto* pool = op.as<Pool>()) return count_of(to_shape(pool->window.size));
  return 0;
}

// Quantised weights are kept as they are, for their size and for the targets that compute on them.
bool widens_quants(const Op& op, const Values& inputs, const Types& results) {
  if (op.as<Dequantize>() == nullptr && op.as<Cast>() == nullptr) return false;
  const DType from = inputs[0].dtype();
  return from != DType::Bool && size_of(from) == 1 && size_of(results[0].dtype) > 1;
}

bool is_worth_evaluating(const Op& op, const Values& inputs, const Types& results) {
  double read = 0;
  double written = 0;
  for (const Value input : inputs) read += count_of(input.shape());
  for (const Type& result : results) written += count_of(result.shape);
  if (op.as<Broadcast>() != nullptr || op.as<Iota>() != nullptr) return written <= kMaxPattern;
  if (widens_quants(op, inputs, results)) {
    // The scale of weights, however few, could not be told from their values afterwards.
    const bool may_be_weights = op.as<Dequantize>() != nullptr && results[0].rank() > 1;
    return written <= (may_be_weights ? 1 : kMaxDequantized);
  }
  return written <= std::max(kAlwaysSmall, kMaxGrowth * read) &&
         written * multiply_adds_per_element(op, inputs) <= kMaxMultiplyAdds;
}

std::optional<Ops> fold_constants(const Op& op, const Values& inputs, const Types& results) {
  Tensors tensors;
  for (const Value input : inputs) tensors.push_back(*constant_of(input));
  if (op.as<Reshape>() != nullptr)
    return Ops{Constant{tensors[0].reshaped(to_sizes(results[0].shape))}};
  if (!op.symbolic_dims().empty() || !is_worth_evaluating(op, inputs, results)) return std::nullopt;

  if (results.size() == 1) return Ops{Constant{folded(op, tensors)}};
  Bindings none;
  Ops constants;
  for (Tensor& tensor : evaluate(op, tensors, results, none))
    constants.emplace_back(Constant{std::move(tensor)});
  return constants;
}

Ops simplest_form(DimTensor dims) {
  if (!is_static(dims.elements)) return {std::move(dims)};
  return {Constant{Tensor::from_integers(dims.dtype, dims.sizes, to_sizes(dims.elements))}};
}

std::optional<Ops> fold_shape_arithmetic(const Op& op, const Values& inputs, const Types& results) {
  if (!is_shape_arithmetic(op, types_of(inputs), results)) return std::nullopt;
  std::vector<DimTensor> operands;
  for (const Value input : inputs) {
    std::optional<DimTensor> dims = as_dims(input);
    if (!dims) return std::nullopt;
    operands.push_back(std::move(*dims));
  }
  std::optional<DimTensor> result = fold_dims(op, operands, results[0]);
  if (!result) return std::nullopt;
  return simplest_form(std::move(*result));
}

}  // namespace

std::optional<Ops> fold(const Op& op, const Values& inputs) {
  const auto is_constant = [](Value x) { return x && constant_of(x) != nullptr; };
  const auto is_known = [&](Value x) {
    return is_constant(x) || (x && x.made_by<DimTensor>() != nullptr);
  };
  if (!std::all_of(inputs.begin(), inputs.end(), is_known)) return std::nullopt;
  if (op.has_effect() || op.as<Constant>() != nullptr || op.as<Fused>() != nullptr)
    return std::nullopt;

  const Types results = op.infer(types_of(inputs));
  for (const Type& result : results) {
    if (!is_static(result.shape)) return std::nullopt;
  }
  if (std::all_of(inputs.begin(), inputs.end(), is_constant))
    return fold_constants(op, inputs, results);
  return fold_shape_arithmetic(op, inputs, results);
}

}  // namespace kiln
