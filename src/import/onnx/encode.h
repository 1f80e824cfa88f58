#pragma once

#include <string>

#include "import/onnx/proto.h"

namespace kiln::onnx::proto {

// The file beside an encoded model in which it has its large tensors.
inline constexpr char kWeightsFile[] = "weights";

// A model without functions, as an ONNX file. With `weights`, large tensors are appended to that.
std::string encode_model(const Model& model, std::string* weights = nullptr);

}  // namespace kiln::onnx::proto
