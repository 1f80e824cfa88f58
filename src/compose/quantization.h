#pragma once

#include "compose/expr.h"

// Linear quantisation: a real number is (q - zero point) * scale.
namespace kiln {

// Both broadcast against the tensor that they describe.
struct Quantization {
  Value scale;
  Value zero_point;  // has the type of the quantised values
};

// These work in f32, whatever the types of the scale and the real numbers.
Expr quantize(const Expr& x, const Quantization& q, bool saturate = true);
Expr dequantize(const Expr& quants, const Quantization& q);

// The u8 quantisation whose range is that of `x`, with zero included.
Quantization quantization_for(const Expr& x);

// The quantised values less their zero point: i32 for integers, in which their products are exact,
// or f32.
Expr centred(const Expr& quants, Value zero_point);

// A sum of products of centred integers, times `scale`, as f32.
Expr rescale(const Expr& sum, Value scale);
// The same as quantised values. `scale` and that of `q` are combined first, so a sum is rounded
// only twice.
Expr requantize(const Expr& sum, const Expr& scale, const Quantization& q);

// The matrix product of `x`, quantised by its own range, and weights whose `q` is for whole
// columns.
Expr dynamic_product(const Expr& x, Value weights, const Quantization& q);

}  // namespace kiln
