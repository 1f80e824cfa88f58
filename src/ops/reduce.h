#pragma once

#include "ir/op.h"

namespace kiln {

// Min and Max give NaN if any element is. On Bool they are "all" and "any".
enum class Reduction : uint8_t { Sum, Product, Min, Max };

std::string_view name(Reduction reduction);

// The scalar that a reduction over nothing gives: 0, 1, or the type's extreme (infinite for
// floats).
Tensor identity_of(Reduction reduction, DType dtype);

// Throws unless `reduction` takes the elements of `x`.
void expect_reducible(Reduction reduction, const Type& x);

// The reduced axes, which are listed in rising order, stay with size 1.
struct Reduce {
  Reduction reduction;
  Axes axes;

  static constexpr std::string_view kName = "reduce";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
