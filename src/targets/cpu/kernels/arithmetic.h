#pragma once

#include "targets/common/fusion.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// The types in which a register tile takes its operands, and keeps its sums. Narrow operands come
// in groups along the depth, each of which fills a lane. The tile's steps are such groups.
struct Arithmetic {
  DType left;
  DType right;  // if narrower than `left`, it is widened as it is loaded
  DType sum;
  bool has_small_right = false;  // bytes of at most 64, so that two products fit an i16

  static Arithmetic plain(DType dtype) { return {dtype, dtype, dtype}; }
  int group() const { return static_cast<int>(size_of(sum) / size_of(left)); }
  bool is_scaled() const { return left == DType::I16 && sum == DType::F32; }
  DType accumulator() const { return is_scaled() ? DType::I32 : sum; }
  bool widens_floats() const { return left == DType::F32 && right != left; }
  int64_t right_group_bytes() const { return group() * size_of(right); }
};

// Every machine can multiply quantised values in this way, once they are centred.
inline constexpr Arithmetic kIntegerPairs{DType::I16, DType::I16, DType::I32};

// Floats that are scaled to integers, as scaled/weights.h describes.
inline constexpr Arithmetic kScaledPairs{DType::I16, DType::I16, DType::F32};

// Whether it is a product of f32 that is large enough to take less precision, if that is permitted.
bool is_worth_rounding(const Node& anchor);
bool is_given_zero_point(const Node& anchor, size_t operand);

// For a convolution or a matmul.
Arithmetic choose_arithmetic(const Machine& machine, const Node& anchor);

// An operand's elements, and what stands for 0 among them.
class Encoding {
 public:
  Encoding(Kernel& kernel, size_t operand);  // 0 or 1, of the kernel's anchor

  DType dtype() const { return dtype_; }
  bool has_zero_point() const { return has_zero_point_; }
  Val zero() const { return zero_; }

  // Converts elements to the `type` that a register tile takes. Widening to i16 subtracts the zero
  // point. Going between u8 and i8 flips the sign bit, so do the same to the zero point.
  Val as_operand(Val elements, DType type) const;

 private:
  DType dtype_;
  bool has_zero_point_;
  Val zero_;
};

}  // namespace kiln::cpu
