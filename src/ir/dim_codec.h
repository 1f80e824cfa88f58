#pragma once

#include <span>

#include "ir/type.h"

// Sizes as plain numbers, for the kernel cache. It is no lasting format.
namespace kiln {

std::vector<int64_t> encode_dims(const Shape& dims);
Shape decode_dims(std::span<const int64_t> words, const std::vector<Symbol>& symbols);

}  // namespace kiln
