#pragma once

#include "base/dtype.h"
#include "base/error.h"
#include "graphkiln/tensor.h"

namespace graphkiln {

// The two enumerations list the same types in the same order, but for strings.
static_assert(static_cast<int>(DType::U2) == static_cast<int>(kiln::DType::U2));

inline DType to_public(kiln::DType dtype) { return static_cast<DType>(dtype); }

inline kiln::DType to_internal(DType dtype) {
  if (dtype == DType::String) kiln::fail("only numbers can be given in this way, not strings");
  if (dtype > DType::U2) kiln::fail("{} is no element type", static_cast<int>(dtype));
  return static_cast<kiln::DType>(dtype);
}

}  // namespace graphkiln
