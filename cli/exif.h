#pragma once

#include <string_view>

namespace kiln::cli {

// How to turn stored pixels upright: first reverse them, and then transpose them.
struct Orientation {
  bool reverses_rows = false;
  bool reverses_columns = false;
  bool transposes = false;
};

// That of a JPEG or PNG file. As in a viewer, a missing or damaged tag turns nothing.
Orientation exif_orientation(std::string_view file);

}  // namespace kiln::cli
