#include "compose/expr.h"

#include "base/error.h"

namespace kiln {

Value Expr::Operand::value(Builder& b, DType dtype) const {
  if (const auto* number = std::get_if<double>(&content_)) return b.scalar(dtype, *number);
  if (const auto* size = std::get_if<Dim>(&content_)) return b.from_dim(*size, dtype);
  return std::get<Value>(content_);
}

Expr Expr::apply(Fn fn, std::initializer_list<Operand> operands) {
  Builder* b = nullptr;
  DType dtype = DType::F32;  // ends as that of the last tensor, which is not Select's condition
  for (const Operand& operand : operands) {
    if (operand.builder_ != nullptr) b = operand.builder_;
    if (const auto* tensor = std::get_if<Value>(&operand.content_)) dtype = tensor->dtype();
  }
  if (b == nullptr) fail("no operand of {} is an expression", name(fn));
  Values values;
  for (const Operand& operand : operands) values.push_back(operand.value(*b, dtype));
  return {*b, b->pointwise(fn, values)};
}

Expr Expr::like(const Operand& number) const {
  return {builder(), number.value(builder(), dtype())};
}

Expr Expr::cast(DType to) const {
  Builder& b = builder();
  if (dtype() == DType::F32 && is_half(to)) return {b, b.add(Cast{to, true}, {value_})};
  return {b, b.cast(value_, to)};
}

Expr Expr::reshape(const Shape& shape) const {
  return {builder(), builder().reshape(value_, shape)};
}

Expr Expr::reduce(Reduction reduction, const Axes& axes) const {
  return {builder(), builder().reduce(reduction, value_, axes)};
}

Expr as_real(const Expr& x) { return is_float(x.dtype()) ? widened(x) : x.cast(DType::F64); }

Expr widened(const Expr& x) { return is_half(x.dtype()) ? x.cast(DType::F32) : x; }

}  // namespace kiln
