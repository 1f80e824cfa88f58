#pragma once

#include "import/onnx/proto.h"

namespace kiln::onnx::proto {

Model decode_model(std::string_view bytes);
StoredTensor decode_tensor(std::string_view bytes);

}  // namespace kiln::onnx::proto
