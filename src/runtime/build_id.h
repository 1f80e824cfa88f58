#pragma once

#include <string>

namespace kiln {

// Bytes that no other build of this library has: the linker's hash of it. Where the linker left
// none they are random, so that no other process shares code with this one.
const std::string& build_id();

}  // namespace kiln
