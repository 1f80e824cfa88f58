#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::driver {

enum class ProtobufKind : uint8_t { Unknown, Onnx, GraphDef, SavedModel, MetaGraph };

// Which message `bytes` hold. Protobuf has no magic number, so this goes by the numbers and wire
// types of the fields, in any order. A damaged file is told by the way that most writers start.
ProtobufKind protobuf_kind(std::string_view bytes);

}  // namespace kiln::driver
