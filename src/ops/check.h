#pragma once

#include "ir/condition.h"
#include "ir/op.h"

namespace kiln {

// Fails the run unless `condition` holds. It has no input and no result.
struct Check {
  Condition condition;
  std::string message;  // each "{}" stands for one of `details`
  Shape details;

  static constexpr std::string_view kName = "check";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  static constexpr bool kHasEffect = true;

  void enforce(const Bindings& bindings) const;
  std::string explain(const Shape& values) const;  // the message, with `values` for the details
};

std::string with_details(std::string text, const Shape& values);  // one for each "{}"

}  // namespace kiln
