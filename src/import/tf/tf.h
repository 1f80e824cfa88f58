#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/common/model_files.h"
#include "import/common/source.h"

namespace kiln::tf {

enum class Format : uint8_t { GraphDef, SavedModel };

// Of a checkpoint. A fuzzer ignores them, since hardly any of its mutations would pass.
enum class Checksums : uint8_t { Verify, Ignore };

// Decodes a model. All unsupported operators are reported at once.
std::unique_ptr<Source> open(Format format, std::shared_ptr<ModelFiles> files, const Cut& cut,
                             Checksums checksums = Checksums::Verify);

std::vector<std::string> supported_operators();  // sorted

}  // namespace kiln::tf
