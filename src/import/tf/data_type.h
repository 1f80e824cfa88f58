#pragma once

#include <optional>
#include <string>

#include "import/tf/proto.h"

namespace kiln::tf {

inline constexpr proto::DataType kString{7}, kResource{20}, kVariant{21};

std::optional<DType> find_dtype(proto::DataType type);
DType to_dtype(proto::DataType type);                // throws for a type that is not supported
std::string unsupported_type(proto::DataType type);  // the message that it throws

}  // namespace kiln::tf
