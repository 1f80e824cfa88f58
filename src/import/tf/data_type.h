#pragma once

#include <optional>
#include <string>

#include "import/tf/proto.h"

namespace kiln::tf {

inline constexpr proto::DataType kString{7}, kResource{20}, kVariant{21};

// A quantised type is the integer type that holds it.
std::optional<DType> find_dtype(proto::DataType type);
DType to_dtype(proto::DataType type);                // throws for a type that is not supported
std::string unsupported_type(proto::DataType type);  // the message that it throws

// The type of the two parts of a complex number, or nothing for any other type.
std::optional<proto::DataType> part_type(proto::DataType type);
bool has_complex_type(const proto::Node& node);  // in any attribute

}  // namespace kiln::tf
