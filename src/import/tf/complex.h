#pragma once

#include "compose/expr.h"
#include "import/tf/node.h"

namespace kiln::tf {

// A tensor of complex numbers, which the IR sees as two real ones of one type and shape.
class Complex final : public Object {
 public:
  Complex(Value real, Value imaginary) : parts_{real, imaginary} {}

  std::string describe() const override { return "complex numbers, which are not supported here"; }
  const Values& parts() const { return parts_; }

 private:
  Values parts_;
};

// The same with a builder, for formulas.
struct ComplexExpr {
  Expr re;
  Expr im;

  Item item() const { return Item(std::make_shared<Complex>(re, im)); }
};

ComplexExpr complex_input(const Node& node, Builder& b, size_t index);

// To and from a real tensor with one more axis, of size 2, as files and compose/fourier.h have it.
Value to_pairs(const ComplexExpr& z);
ComplexExpr from_pairs(Builder& b, Value pairs);

}  // namespace kiln::tf
