#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/dtype.h"

// The codes of TensorProto.DataType.
namespace kiln::onnx {

inline constexpr int64_t kStringType = 8;  // which is no DType

std::optional<DType> find_dtype(int64_t code);
DType to_dtype(int64_t code);           // throws unless find_dtype() has one
DType to_dtype(std::string_view name);  // "FLOAT"
int64_t type_code(DType dtype);
std::string unsupported_type(int64_t code);  // the text of to_dtype()'s error

}  // namespace kiln::onnx
