#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "import/source.h"

namespace kiln::tf {

enum class Format : uint8_t { GraphDef, SavedModel };

// Decodes a model. `file`, at `path`, holds the bytes; a model that came from memory has neither,
// and so no variables. All unsupported operators are reported at once.
std::unique_ptr<Source> open(Format format, std::string_view bytes, const Cut& cut,
                             const std::string& path, std::shared_ptr<const MappedFile> file);

std::vector<std::string> supported_operators();  // sorted

}  // namespace kiln::tf
