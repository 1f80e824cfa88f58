#pragma once

#include <string_view>

namespace kiln {

// Throws if `bytes` are what a clone or a download leaves in place of the file that was meant. The
// signs are strict enough for files with no header of their own, such as raw weights.
void reject_failed_download(std::string_view bytes);

}  // namespace kiln
