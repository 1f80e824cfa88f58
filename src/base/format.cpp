#define FMT_HEADER_ONLY
#include "base/format.h"

namespace kiln {

std::string format_packed(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

}  // namespace kiln
