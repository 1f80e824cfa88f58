#include "targets/cpu/code/math/common.h"

#include "targets/cpu/code/code.h"

namespace kiln::cpu {
namespace {

constexpr int kF32Bytes = 4;

// Gives the address of a copy on the stack.
Val spill(Val x, int lanes) {
  const Val address = x.code().stack(int64_t{lanes} * kF32Bytes);
  x.code().store(address, x, {lanes});
  return address;
}

// Unlike call_libm() on a vector, this takes the code of one call.
Val call_libm_in_loop(const char* name, int lanes, Val x, std::optional<Val> y) {
  Code& code = x.code();
  const Val xs = spill(x, lanes);
  const Val ys = y ? spill(*y, lanes) : Val();
  code.loop(0, lanes * kF32Bytes, kF32Bytes, [&](Val offset) {
    const auto element = [&](Val start) { return code.load(DType::F32, start + offset); };
    code.store(xs + offset,
               call_libm(name, element(xs), y ? std::optional(element(ys)) : std::nullopt));
  });
  return code.load(DType::F32, xs, {lanes});
}

}  // namespace

Val polynomial(Val x, const Coefficients& coefficients) {
  auto next = coefficients.rbegin();
  Val sum = *next++;
  while (next != coefficients.rend()) sum = multiply_add(sum, x, *next++);
  return sum;
}

Normalized normalize_normal(Val x) {
  constexpr int kSqrtHalfBits = 0x3f3504f3;
  const Val exponent = (bits_of(x) - kSqrtHalfBits) >> kFractionBits;
  return {exponent, from_bits(bits_of(x) - (exponent << kFractionBits))};
}

Normalized normalize(Val x) {
  // The bits of a denormal count steps of 2^-149.
  const Val is_denormal = x < 0x1p-126;
  const auto [exponent, mantissa] =
      normalize_normal(select(is_denormal, convert(bits_of(x), DType::F32), x));
  return {select(is_denormal, exponent - 149, exponent), mantissa};
}

Val libm_where(Val is_rare, Val usual, const char* name, Val x, std::optional<Val> y) {
  const Var result(usual);
  usual.code().rarely(any(is_rare), [&] {
    result.set(select(is_rare, call_libm_in_loop(name, usual.lanes(), x, y), usual));
  });
  return result.get();
}

}  // namespace kiln::cpu
