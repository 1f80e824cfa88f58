#include "compose/quantization.h"

#include "compose/linear.h"
#include "ops/quantize.h"

namespace kiln {
namespace {

Expr apply(const Op& op, const Expr& x, const Quantization& q) {
  Builder& b = x.builder();
  return {b, b.add(op, b.align({x, b.cast(q.scale, DType::F32), q.zero_point}))};
}

}  // namespace

Expr quantize(const Expr& x, const Quantization& q, bool saturate) {
  return apply(Quantize{saturate}, x.cast(DType::F32), q);
}

Expr dequantize(const Expr& quants, const Quantization& q) {
  return apply(Dequantize{}, quants, q);
}

Quantization quantization_for(const Expr& x) {
  const auto extreme = [&](Reduction reduction) {
    return x.cast(DType::F32).reduce(reduction, all_axes(x.rank())).reshape({});
  };
  const Expr low = min(extreme(Reduction::Min), 0);
  const Expr high = max(extreme(Reduction::Max), 0);
  const Expr scale = select(equal(low, high), 1, (high - low) / 255);
  return {scale, round(-low / scale).cast(DType::U8)};
}

Expr centred(const Expr& quants, Value zero_point) {
  const DType wide = is_float(quants.dtype()) ? DType::F32 : DType::I32;
  return quants.cast(wide) - quants.builder().cast(zero_point, wide);
}

Expr rescale(const Expr& sum, Value scale) {
  if (is_float(sum.dtype())) return sum * sum.builder().cast(scale, DType::F32);
  return dequantize(sum, {scale, sum.like(0)});
}

Expr requantize(const Expr& sum, const Expr& scale, const Quantization& q) {
  const Expr steps = rescale(sum, scale / sum.builder().cast(q.scale, DType::F32));
  return quantize(steps, {steps.like(1), q.zero_point});
}

Expr dynamic_product(const Expr& x, Value weights, const Quantization& q) {
  Builder& b = x.builder();
  const Quantization own = quantization_for(x);
  const Expr left = centred(quantize(x, own), own.zero_point);
  const Expr sum(b, matrix_product(b, left, centred({b, weights}, q.zero_point)));
  return rescale(sum, Expr(b, own.scale) * b.cast(q.scale, DType::F32));
}

}  // namespace kiln
