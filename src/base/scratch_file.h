#pragma once

#include <memory>
#include <string_view>

#include "base/mapped_file.h"

namespace kiln {

// A file without a name, for bytes that must be kept but are rarely read. It lies in $TMPDIR, or
// else in /var/tmp, since /tmp is often memory. It is null if that disk is read-only or full.
std::shared_ptr<const Descriptor> scratch_file_with(std::string_view bytes);

}  // namespace kiln
