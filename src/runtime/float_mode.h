#pragma once

#include <cstdint>

namespace kiln {

// Puts the calling thread in the mode that kernels run in, for as long as it lives: denormals are
// zero, rounding is to nearest, and nothing traps. The pool's workers are always in that mode, so
// a result does not depend on which thread computed it.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t old_mode_;
};

}  // namespace kiln
