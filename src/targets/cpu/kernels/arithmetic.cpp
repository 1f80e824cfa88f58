#include "targets/cpu/kernels/arithmetic.h"

#include "targets/common/integer_ops.h"

namespace kiln::cpu {
namespace {

bool is_given_zero_point(const Node& anchor, size_t operand) {
  return anchor.as<IntegerProduct>() && operand + 2 < anchor.inputs().size();
}

}  // namespace

Arithmetic choose_arithmetic(const Machine& machine, Value result, const Fusion& /*fusion*/) {
  const Node& anchor = *result.node();
  if (!anchor.as<IntegerProduct>()) return Arithmetic::plain(result.dtype());
  // Then the left zero point is the only one to make up for, by sums of the weights.
  const bool has_centred_bytes =
      anchor.input(1).dtype() == DType::I8 && !is_given_zero_point(anchor, 1);
  if (!machine.byte_products || !has_centred_bytes) return kIntegerPairs;
  return {*machine.byte_products, DType::I8, DType::I32};
}

Encoding::Encoding(Kernel& kernel, Value result, const Fusion& fusion, size_t operand)
    : dtype_(fusion.input(result.node()->input(operand)).dtype()),
      has_zero_point_(is_given_zero_point(*result.node(), operand)),
      zero_(
          has_zero_point_
              ? kernel.load(dtype_, kernel.address(fusion.input(result.node()->input(operand + 2))))
              : kernel.typed(0, dtype_)) {}

Val Encoding::as_operand(Val elements, DType type) const {
  if (type == dtype_) return elements;
  if (size_of(type) == 1) return reinterpret(elements, type) ^ (is_signed(type) ? -128 : 128);
  return convert(elements, type) - convert(zero_, type);
}

}  // namespace kiln::cpu
