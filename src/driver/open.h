#pragma once

#include <memory>
#include <span>
#include <string>

#include "import/common/model_files.h"
#include "import/common/source.h"
#include "import/onnx/onnx.h"

namespace kiln::driver {

// A folder stands for the SavedModel in it.
std::shared_ptr<ModelFiles> files_at(const std::string& path);
std::shared_ptr<ModelFiles> files_in(std::span<const std::byte> bytes);  // which it borrows

// These tell a model's format by its content, and decode it. The result reads from the files.
std::unique_ptr<Source> open_model(std::shared_ptr<ModelFiles> files, const Cut& cut,
                                   const onnx::CustomOperators& custom = {});
std::unique_ptr<Source> open_file(const std::string& path, const Cut& cut,
                                  const onnx::CustomOperators& custom = {});

// Throws for a model of another format.
onnx::Description describe_onnx(std::shared_ptr<ModelFiles> files);

}  // namespace kiln::driver
