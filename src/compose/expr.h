#pragma once

#include <initializer_list>
#include <variant>

#include "ops/builder.h"

namespace kiln {

// A value with its builder, so that pointwise arithmetic reads as a formula:
//
//   const Expr x(b, value);
//   return x * min(max(x / 6 + 0.5, 0), 1);
class Expr {
 public:
  // A number or a size becomes a scalar of the type of the tensors that it meets.
  class Operand {
   public:
    // NOLINTBEGIN(google-explicit-constructor)
    Operand(const Expr& x) : builder_(x.builder_), content_(x.value_) {}
    Operand(Value x) : content_(x) {}
    Operand(double number) : content_(number) {}
    Operand(const Dim& size) : content_(size) {}
    // NOLINTEND(google-explicit-constructor)

   private:
    friend class Expr;

    Value value(Builder& b, DType dtype) const;

    Builder* builder_ = nullptr;
    std::variant<Value, double, Dim> content_;
  };

  Expr(Builder& b, Value value) : builder_(&b), value_(value) {}
  operator Value() const { return value_; }  // NOLINT(google-explicit-constructor)

  Builder& builder() const { return *builder_; }
  DType dtype() const { return value_.dtype(); }
  const Shape& shape() const { return value_.shape(); }
  const Dim& dim(int axis) const { return value_.dim(axis); }
  int rank() const { return value_.rank(); }

  Expr like(const Operand& number) const;  // as a scalar of this value's type
  Expr cast(DType to) const;  // unlike the Builder's, it need not round an f32 to a 16-bit float
  Expr reshape(const Shape& shape) const;
  Expr reduce(Reduction reduction, const Axes& axes) const;  // keeps the axes; over none, itself

  // One of the operands must be an Expr.
  static Expr apply(Fn fn, std::initializer_list<Operand> operands);

  // These are found only through an Expr among their arguments, so one of those has the builder.
  using Arg = const Operand&;
  friend Expr operator-(Arg a) { return apply(Fn::Neg, {a}); }
  friend Expr operator!(Arg a) { return apply(Fn::Not, {a}); }
  friend Expr operator+(Arg a, Arg b) { return apply(Fn::Add, {a, b}); }
  friend Expr operator-(Arg a, Arg b) { return apply(Fn::Sub, {a, b}); }
  friend Expr operator*(Arg a, Arg b) { return apply(Fn::Mul, {a, b}); }
  friend Expr operator/(Arg a, Arg b) { return apply(Fn::Div, {a, b}); }
  friend Expr operator%(Arg a, Arg b) { return apply(Fn::Rem, {a, b}); }
  friend Expr operator&(Arg a, Arg b) { return apply(Fn::And, {a, b}); }
  friend Expr operator|(Arg a, Arg b) { return apply(Fn::Or, {a, b}); }
  friend Expr operator^(Arg a, Arg b) { return apply(Fn::Xor, {a, b}); }
  friend Expr operator<(Arg a, Arg b) { return apply(Fn::Less, {a, b}); }
  friend Expr operator>(Arg a, Arg b) { return apply(Fn::Less, {b, a}); }
  friend Expr operator<=(Arg a, Arg b) { return apply(Fn::LessEqual, {a, b}); }
  friend Expr operator>=(Arg a, Arg b) { return apply(Fn::LessEqual, {b, a}); }
  friend Expr equal(Arg a, Arg b) { return apply(Fn::Equal, {a, b}); }
  friend Expr min(Arg a, Arg b) { return apply(Fn::Min, {a, b}); }
  friend Expr max(Arg a, Arg b) { return apply(Fn::Max, {a, b}); }
  friend Expr clamp(Arg x, Arg low, Arg high) {
    return apply(Fn::Min, {apply(Fn::Max, {x, low}), high});
  }
  // `yes` or `no` must be a tensor, to give the result a type.
  friend Expr select(Arg condition, Arg yes, Arg no) {
    return apply(Fn::Select, {condition, yes, no});
  }

 private:
  Builder* builder_;
  Value value_;
};

inline Expr abs(const Expr& x) { return Expr::apply(Fn::Abs, {x}); }
inline Expr ceil(const Expr& x) { return Expr::apply(Fn::Ceil, {x}); }
inline Expr erf(const Expr& x) { return Expr::apply(Fn::Erf, {x}); }
inline Expr exp(const Expr& x) { return Expr::apply(Fn::Exp, {x}); }
inline Expr expm1(const Expr& x) { return Expr::apply(Fn::Expm1, {x}); }
inline Expr floor(const Expr& x) { return Expr::apply(Fn::Floor, {x}); }
inline Expr log(const Expr& x) { return Expr::apply(Fn::Log, {x}); }
inline Expr log1p(const Expr& x) { return Expr::apply(Fn::Log1p, {x}); }
inline Expr round(const Expr& x) { return Expr::apply(Fn::Round, {x}); }
inline Expr sigmoid(const Expr& x) { return Expr::apply(Fn::Sigmoid, {x}); }
inline Expr sqrt(const Expr& x) { return Expr::apply(Fn::Sqrt, {x}); }
inline Expr tanh(const Expr& x) { return Expr::apply(Fn::Tanh, {x}); }

// `x` in the type in which to work out a formula on real numbers, so that only the result is
// rounded: f32 for the 16-bit floats, and f64 for integers.
Expr as_real(const Expr& x);
Expr widened(const Expr& x);  // the same, but integers stay

}  // namespace kiln
