#pragma once

#include <string>

#include "compose/expr.h"

// Checks on the elements of tensors. Each fails the runs that reach it, and never the import. On
// constants and sizes they add no step to a run.
namespace kiln {

// `message` is plain text: braces in it stand for nothing.
void require_all(const Expr& condition, std::string message);

// For a quotient or a remainder, which the primitives take to be 0 if an integer divisor is.
void require_nonzero_divisor(const Expr& result, Value divisor);

void require_labels_in_range(const Expr& labels, const Dim& classes);

}  // namespace kiln
