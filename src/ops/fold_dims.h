#pragma once

#include <optional>
#include <vector>

#include "ops/constant.h"

// Shape arithmetic: primitives applied to small tensors of Dims. Sizes are taken to fit types of
// 32 bits and more.
namespace kiln {

inline constexpr int64_t kMaxDimElements = 128;

// `value` as Dims, if it is a DimTensor or a small constant of whole numbers.
std::optional<DimTensor> as_dims(Value value);

// Whether fold_dims can succeed, as far as the types tell.
bool is_shape_arithmetic(const Op& op, const Types& inputs, const Types& results);

// For an op that is_shape_arithmetic.
std::optional<DimTensor> fold_dims(const Op& op, const std::vector<DimTensor>& inputs,
                                   const Type& result);

}  // namespace kiln
