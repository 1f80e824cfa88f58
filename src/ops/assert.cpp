#include "ops/assert.h"

#include "base/error.h"
#include "ops/check.h"

namespace kiln {

void Assert::fields(Fields& f) const {
  f.add("message", format("\"{}\"", message));
  if (!details.empty()) f.add("details", details);
}

Types Assert::infer(const Types& inputs) const {
  if (inputs != Types{{DType::Bool, {}}}) fail("{} needs a bool scalar as its condition", kName);
  return {};
}

void Assert::evaluate(Evaluation& e) const {
  if (*e.input(0).data<uint8_t>() == 0)
    throw Error(with_details(message, to_shape(e.sizes(details))));
}

}  // namespace kiln
