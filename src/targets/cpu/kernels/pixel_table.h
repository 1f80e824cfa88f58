#pragma once

#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// The addresses of a patch of pixels: some lines along the last axis, with the same columns in
// each. A pixel outside the image is one that holds only `fill`, so that the loop over channels is
// the same at the borders as inside.
class PixelTable {
 public:
  PixelTable(Kernel& kernel, const View& image, int64_t lines, Sizes columns, Val fill);

  // `position` is where the line's column 0 lies, along the batch axis and each spatial axis.
  void set_line(Val line, const std::vector<Val>& position) const;
  // `column` counts entries of `columns`.
  Val address(Val line, Val column) const;

 private:
  Val column_vector(size_t first) const;

  Kernel& k_;
  const View& image_;
  Sizes columns_;
  int lanes_;  // addresses in a vector
  int64_t line_bytes_;
  Val outside_;
  Val table_;
};

}  // namespace kiln::cpu
