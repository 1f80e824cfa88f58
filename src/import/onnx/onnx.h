#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/common/model_files.h"
#include "import/common/source.h"
#include "import/onnx/description.h"

namespace kiln::onnx {

// Decodes a model. All unsupported operators are reported at once.
std::unique_ptr<Source> open(std::shared_ptr<ModelFiles> files, const Cut& cut);

// It checks nothing but the encoding.
Description describe(std::shared_ptr<ModelFiles> files);

struct OperatorInfo {
  std::string domain;  // empty for the default one
  std::string name;
  int since;  // the first opset
};

std::vector<OperatorInfo> supported_operators();  // sorted

}  // namespace kiln::onnx
