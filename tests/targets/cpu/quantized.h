#pragma once

#include "ops/quantize.h"
#include "support/quants.h"
#include "targets/cpu/harness.h"

// Parts of quantised graphs. With scales that are powers of two, their arithmetic is exact.
namespace kiln::testing {

// The model's inputs, which are all quantised values.
inline Tensors random_quants(const Recipe& recipe, const SymbolValues& symbols = {}) {
  Tensors inputs = Model(recipe).random_inputs(symbols);
  for (Tensor& input : inputs) input = random_quants(input.dtype(), input.sizes());
  return inputs;
}

inline Value dequantized(Model& m, Value quants, double scale, double zero_point) {
  return m.add(Dequantize{}, m.align({quants, m.scalar(DType::F32, scale),
                                      m.scalar(quants.dtype(), zero_point)}));
}

inline Value quantized(Model& m, Value x, double scale, double zero_point,
                       DType dtype = DType::U8) {
  return m.add(Quantize{}, m.align({x, m.scalar(DType::F32, scale), m.scalar(dtype, zero_point)}));
}

// Through u8 and back.
inline Value rounded(Model& m, Value x, double scale, double zero_point) {
  return dequantized(m, quantized(m, x, scale, zero_point), scale, zero_point);
}

// i8 weights with a scale for each position on `axis`.
inline Value per_channel(Model& m, const Sizes& sizes, int axis) {
  Sizes shape(sizes.size(), 1);
  shape[axis] = sizes[axis];
  std::vector<double> scales(sizes[axis]);
  for (int i = 0; i < sizes[axis]; ++i) scales[i] = std::ldexp(1, -8 - i % 3);
  return m.add(Dequantize{}, {m.constant(random_quants(DType::I8, sizes)),
                              m.constant(Tensor::from_doubles(DType::F32, shape, scales)),
                              filled(m, shape, 0, DType::I8)});
}

}  // namespace kiln::testing
