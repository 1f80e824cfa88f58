#pragma once

#include <memory>
#include <string>

#include "import/common/model_files.h"
#include "import/source.h"

namespace kiln::driver {

// A folder stands for the SavedModel in it.
std::shared_ptr<ModelFiles> files_at(const std::string& path);

// These tell a model's format by its content, and decode it. The result reads from the files.
std::unique_ptr<Source> open_model(std::shared_ptr<ModelFiles> files, const Cut& cut);
std::unique_ptr<Source> open_file(const std::string& path, const Cut& cut);

}  // namespace kiln::driver
