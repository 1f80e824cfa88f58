#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "import/source.h"

namespace kiln::onnx {

// Decodes a model. `bytes` need not outlive the call. `folder` is where its external data lies, and
// is empty for a model that came from memory. All unsupported operators are reported at once.
std::unique_ptr<Source> open(std::string_view bytes, const std::string& folder, const Cut& cut);

struct OperatorInfo {
  std::string domain;  // empty for the default one
  std::string name;
};

std::vector<OperatorInfo> supported_operators();  // sorted

}  // namespace kiln::onnx
