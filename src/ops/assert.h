#pragma once

#include "ir/op.h"

namespace kiln {

// Fails the run unless its input, a Bool scalar, is true. It is to data what Check is to sizes.
struct Assert {
  std::string message;
  Shape details;  // as in a Check

  static constexpr std::string_view kName = "assert";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  static constexpr bool kHasEffect = true;
};

}  // namespace kiln
