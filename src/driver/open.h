#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "import/source.h"

namespace kiln::driver {

// These tell a model's format by its content, and decode it. See Source::detach.
std::unique_ptr<Source> open_file(const std::string& path, const Cut& cut);
std::unique_ptr<Source> open_bytes(std::string_view bytes, const Cut& cut);

}  // namespace kiln::driver
