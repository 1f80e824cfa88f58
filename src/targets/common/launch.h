#pragma once

#include <string>

#include "ops/view.h"
#include "runtime/float_mode.h"

namespace kiln {

// The address of `buffer`, if there is one, plus `value`.
struct Argument {
  std::shared_ptr<Buffer> buffer;
  Dim value;

  friend bool operator==(const Argument&, const Argument&) = default;
};

// How to call a generated function.
struct Launch {
  std::string description;
  std::string layer;  // its name for tuning, if it has variants
  std::vector<Argument> arguments;
  Dim items;          // what the threads of a CPU share out, or the work-groups of a GPU
  Dim scratch_bytes;  // for each thread of a CPU
  Dim instructions;   // a rough total, to tell whether it is worth sharing among those threads
  Dim flops;
  Denormals denormals = Denormals::Kept;  // on a CPU
};

}  // namespace kiln
