#pragma once

#include "ops/reduce.h"

namespace kiln {

// Each element of the result is the reduction of those along `axis` up to and including its own.
// A Sum of floats may be `of_logarithms`: that is log(sum(exp(x))), without its overflow.
struct Scan {
  Reduction reduction;
  int axis;
  bool of_logarithms = false;

  static constexpr std::string_view kName = "cumulate";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
