#pragma once

#include <string_view>

#include "ops/builder.h"

namespace kiln {

// As numpy's einsum. Operands are taken from left to right, and each contraction is one MatMul.
Value einsum(Builder& b, std::string_view equation, const Values& operands);

}  // namespace kiln
