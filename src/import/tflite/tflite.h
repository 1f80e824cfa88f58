#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/common/model_files.h"
#include "import/common/source.h"

namespace kiln::tflite {

bool is_model(std::string_view bytes);

// Decodes a model. All unsupported operators are reported at once.
std::unique_ptr<Source> open(std::shared_ptr<ModelFiles> files, const Cut& cut);

std::vector<std::string> supported_operators();  // sorted

}  // namespace kiln::tflite
