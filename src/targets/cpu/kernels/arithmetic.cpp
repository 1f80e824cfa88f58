#include "targets/cpu/kernels/arithmetic.h"

#include "ops/integer_ops.h"
#include "ops/matmul.h"
#include "targets/cpu/code/narrow.h"

namespace kiln::cpu {

// A shallow or narrow product gains little, and is often arithmetic on boxes or positions.
bool is_worth_rounding(const Node& anchor) {
  constexpr int64_t kLeast = 16;
  if (anchor.output().dtype() != DType::F32) return false;
  const Shape& right = anchor.input(1).shape();
  if (const auto* conv = anchor.as<Conv>()) {
    return element_count(Shape(right.begin() + 1, right.end())).upper() >= kLeast &&
           right[0].upper() / conv->groups >= kLeast;
  }
  return anchor.as<MatMul>() && right.end()[-2].upper() >= kLeast && right.back().upper() >= kLeast;
}

bool is_given_zero_point(const Node& anchor, size_t operand) {
  return anchor.as<IntegerProduct>() && operand + 2 < anchor.inputs().size();
}

Arithmetic choose_arithmetic(const Machine& machine, const Node& anchor) {
  const Value result = anchor.output();
  if (machine.multiplies_in_bf16 && is_worth_rounding(anchor)) {
    return {DType::BF16, DType::BF16, DType::F32};
  }
  if (!anchor.as<IntegerProduct>()) return Arithmetic::plain(result.dtype());
  // Such weights stay bytes. In a product of bytes, their sums make up for the left zero point.
  const bool has_centred_bytes =
      anchor.input(1).dtype() == DType::I8 && !is_given_zero_point(anchor, 1);
  if (!has_centred_bytes) return kIntegerPairs;
  return {machine.byte_products.value_or(DType::I16), DType::I8, DType::I32};
}

Encoding::Encoding(Kernel& kernel, size_t operand)
    : dtype_(kernel.fusion().anchor_input(operand).dtype()),
      has_zero_point_(is_given_zero_point(*kernel.fusion().anchor, operand)),
      zero_(has_zero_point_
                ? kernel.load(dtype_, kernel.address(kernel.fusion().anchor_input(operand + 2)))
                : kernel.typed(0, dtype_)) {}

Val Encoding::as_operand(Val elements, DType type) const {
  if (type == dtype_) return elements;
  if (type == DType::BF16) return to_bf16(elements);
  if (size_of(type) == 1) return reinterpret(elements, type) ^ (is_signed(type) ? -128 : 128);
  return convert(elements, type) - convert(zero_, type);
}

}  // namespace kiln::cpu
