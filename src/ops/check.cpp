#include "ops/check.h"

#include "base/error.h"
#include "ops/rules.h"

namespace kiln {

void Check::fields(Fields& f) const {
  f.add("condition", to_string(condition));
  f.add("message", format("\"{}\"", message));
  f.add("details", details);
}

Types Check::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 0);
  return {};
}

void Check::evaluate(Evaluation& e) const { enforce(e.bindings()); }

void Check::enforce(const Bindings& bindings) const {
  if (condition.holds(bindings)) return;
  throw Error(explain(to_shape(kiln::evaluate(details, bindings))));
}

std::string Check::explain(const Shape& values) const { return with_details(message, values); }

// Not a format string: it may quote names from the model, braces and all.
std::string with_details(std::string text, const Shape& values) {
  for (const Dim& value : values) {
    const size_t place = text.find("{}");
    if (place == std::string::npos) break;
    text.replace(place, 2, to_string(value));
  }
  return text;
}

}  // namespace kiln
