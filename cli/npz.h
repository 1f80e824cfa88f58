#pragma once

#include <string>
#include <string_view>

#include "cli/arrays.h"

// numpy's zip archive of named arrays.
namespace kiln::cli {

bool is_npz(std::string_view bytes);
Arrays read_npz(const std::string& path);
void write_npz(const std::string& path, const Arrays& arrays);  // all of it, or nothing changes

}  // namespace kiln::cli
