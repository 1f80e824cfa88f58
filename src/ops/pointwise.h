#pragma once

#include "ir/op.h"

namespace kiln {

// Integer arithmetic wraps, and never traps.
enum class Fn : uint8_t {
  // One operand, any number type.
  Neg,
  Abs,
  // One operand, floats.
  Floor,
  Ceil,
  Round,  // ties to even
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sigmoid,
  Tanh,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  // One operand: bitwise on integers, logical on Bool.
  Not,
  // Two operands of one number type.
  Add,
  Sub,
  Mul,
  Div,    // integers round toward zero, and x / 0 is 0
  Rem,    // has the sign of the dividend; for integers x % 0 is 0
  Pow,    // floats
  Atan2,  // floats
  Min,    // NaN if either operand is; also takes Bool
  Max,
  // Two operands: bitwise on integers, logical on Bool.
  And,
  Or,
  Xor,
  // Two integers. A count outside the type's width shifts every bit out.
  ShiftLeft,
  ShiftRight,  // arithmetic if signed
  // Two operands of one type; the result is Bool.
  Equal,
  Less,
  LessEqual,
  // A Bool, the result where it is true, and the result where it is false.
  Select,
};

std::string_view name(Fn fn);  // "add"

// Operands have one rank. On each axis, a size that is the constant 1 broadcasts, and the others
// agree.
struct Pointwise {
  Fn fn;

  static constexpr std::string_view kName = "pointwise";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Float to integer rounds toward zero and saturates, with NaN as 0. Integer to integer wraps.
// Anything but zero is true. SmallFloat::encode says how the smallest floats round and overflow.
struct Cast {
  DType to;
  // It only returns a formula's f32 result to a 16-bit float, so a target may keep the precision.
  bool may_stay_wide = false;

  static constexpr std::string_view kName = "cast";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// The same bits as another type of the same bit_width().
struct Bitcast {
  DType to;

  static constexpr std::string_view kName = "bitcast";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// The result shape under Pointwise's rule. Of sizes that agree it takes a constant, else the first.
Shape broadcast_shape(const std::vector<Shape>& shapes);

}  // namespace kiln
