#include "targets/cpu/kernels/quantized_rows.h"

#include "targets/cpu/code/formats.h"
#include "targets/cpu/kernels/elementwise.h"

namespace kiln::cpu {
namespace {

constexpr int kLanes = 16;  // which divides every block

}  // namespace

QuantizedRows::QuantizedRows(Kernel& kernel, const Dim& capacity, int sum_factor)
    : k_(kernel),
      op_(*kernel.fusion().anchor->as<BlockMatMul>()),
      depth_(kernel.operands().views[BlockMatMul::kRows].shape.back().constant()),
      blocks_(ceil_div(depth_, op_.block).constant()),
      sum_factor_(sum_factor),
      start_(kernel.reserve_scratch(capacity * row_bytes())) {}

Val QuantizedRows::norm_factor(Val source, float epsilon) const {
  const Var squares(k_.typed(0, DType::F32, 2 * kLanes));
  k_.sweep(0, depth_, depth_, 2 * kLanes, [&](Val i, Lanes lanes) {
    const Val x = k_.load(DType::F32, source + i * kFloatBytes, lanes);
    squares.set(multiply_add(x, x, squares.get()));
  });
  return 1 / sqrt(combine_lanes(Reduction::Sum, squares.get()) / depth_ + double{epsilon});
}

void QuantizedRows::fill(Val row, Val source) const {
  const Val factor = op_.epsilon ? norm_factor(source, *op_.epsilon) : Val();
  k_.loop(blocks_, [&](Val block) {
    quantize_block(address(row) + block * block_bytes(), [&](Val first) {
      const Val i = block * op_.block + first;
      const Lanes lanes{kLanes,
                        depth_ % op_.block == 0 ? Val(kLanes) : depth_ - k_.typed(i, DType::I64)};
      const Val x = k_.load(DType::F32, source + i * kFloatBytes, lanes);
      if (!op_.epsilon) return x;
      const Val norm_weights = k_.address(k_.operands().views[op_.norm_weights()]);
      return x * factor * k_.load(DType::F32, norm_weights + i * kFloatBytes, lanes);
    });
  });
}

void QuantizedRows::quantize_block(Val block, const Elements& elements) const {
  // As integers, magnitudes keep their order, and a NaN is the largest.
  const Var magnitudes(k_.typed(0, DType::I32, kLanes));
  k_.repeat(op_.block / kLanes, [&](Val i) {
    magnitudes.set(no_less_than(magnitudes.get(), bits_of(abs(elements(i * kLanes)))));
  });
  const Val largest = from_bits(combine_lanes(Reduction::Max, magnitudes.get()));
  const Val inverse =
      select(largest > double{BlockMatMul::kSmallest}, double{BlockMatMul::kLevels} / largest, 0);
  const Var sums(k_.typed(0, DType::I32, kLanes));
  k_.repeat(op_.block / kLanes, [&](Val i) {
    const Val steps = nearest_integer(elements(i * kLanes) * inverse);
    sums.set(sums.get() + steps);
    const Val bytes = convert(steps, DType::I8);
    k_.store(block + i * kLanes,
             op_.bits == 8
                 ? bytes
                 : shuffled(bytes, {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15}),
             {kLanes});
  });
  k_.store(block + op_.block, largest / double{BlockMatMul::kLevels});
  k_.store(block + (op_.block + kFloatBytes),
           k_.typed(combine_lanes(Reduction::Sum, sums.get()) * sum_factor_, DType::I32));
}

}  // namespace kiln::cpu
