#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "import/common/model_files.h"
#include "import/common/source.h"
#include "import/onnx/description.h"

namespace kiln::onnx {

struct CustomOperator;
// By domain and name. Null stands for one that a saved model was compiled with, and now lacks.
using CustomOperators =
    std::map<std::pair<std::string, std::string>, std::shared_ptr<const CustomOperator>>;

// Decodes a model. All unsupported operators are reported at once.
std::unique_ptr<Source> open(std::shared_ptr<ModelFiles> files, const Cut& cut,
                             CustomOperators custom = {});

// It checks nothing but the encoding.
Description describe(std::shared_ptr<ModelFiles> files);

struct OperatorInfo {
  std::string domain;  // empty for the default one
  std::string name;
  int since;  // the first opset
};

std::vector<OperatorInfo> supported_operators();  // sorted

}  // namespace kiln::onnx
