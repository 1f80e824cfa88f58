#include "compose/checks.h"

#include "ops/assert.h"
#include "ops/check.h"
#include "ops/fold_dims.h"
#include "ops/movement.h"

namespace kiln {
namespace {

Expr all(const Expr& condition) {
  return condition.reduce(Reduction::Min, all_axes(condition.rank())).reshape({});
}

}  // namespace

void require_all(const Expr& condition, std::string message) {
  Builder& b = condition.builder();
  const Value holds = all(condition);
  const std::optional<DimTensor> known = as_dims(holds);
  if (!known) {
    b.add(Assert{std::move(message)}, {holds});
    return;
  }
  const Condition on_sizes = !equal(known->elements[0], 0);
  if (never(on_sizes)) {
    b.add(Check{on_sizes, std::move(message)}, {});  // in a loop, it may never be reached
  } else {
    b.require(on_sizes, std::move(message));
  }
}

void require_nonzero_divisor(const Expr& result, Value divisor) {
  if (!is_integer(result.dtype())) return;
  Builder& b = result.builder();
  while (divisor.made_by<Broadcast>() != nullptr) divisor = divisor.node()->input(0);
  const Dim is_empty = equal(element_count(result.shape()), 0).indicator();
  require_all(all(!equal(Expr(b, divisor), 0)) | is_empty, "integer division by zero");
}

void require_labels_in_range(const Expr& labels, const Dim& classes) {
  require_all((labels >= 0) & (labels < classes),
              "a label is out of range: each must be from 0 to the number of classes less 1");
}

}  // namespace kiln
