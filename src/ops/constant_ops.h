#pragma once

#include <optional>

#include "ir/op.h"

// Operations on whole tensors, however large.
namespace kiln {

Tensor evaluated(const Op& op, const Tensors& inputs);  // now

// For constants. The result is deferred if it is large and the op cannot fail.
Tensor folded(const Op& op, const Tensors& inputs);

// A scalar with the bits that all elements have, if there are any and they have the same.
std::optional<Tensor> uniform_element(const Tensor& tensor);

}  // namespace kiln
