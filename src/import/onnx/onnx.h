#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "import/source.h"

namespace kiln::onnx {

// Decodes a model. `file`, at `path`, holds the bytes; a model that came from memory has neither,
// and so no external data. All unsupported operators are reported at once.
std::unique_ptr<Source> open(std::string_view bytes, const Cut& cut, const std::string& path = {},
                             std::shared_ptr<const MappedFile> file = nullptr);

struct OperatorInfo {
  std::string domain;  // empty for the default one
  std::string name;
  int since;  // the first opset
};

std::vector<OperatorInfo> supported_operators();  // sorted

}  // namespace kiln::onnx
