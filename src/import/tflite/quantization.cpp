#include "import/tflite/quantization.h"

#include "base/error.h"
#include "compose/shapes.h"

namespace kiln::tflite {

Quantization quantization_of(Builder& b, const schema::Tensor& tensor) {
  if (!tensor.quantization) fail("tensor \"{}\" has no scale", tensor.name);
  return {b.constant(tensor.quantization->scale), b.constant(tensor.quantization->zero_point)};
}

Value dequantize_blocks(const Expr& stored, const Quantization& q, int64_t block_size) {
  if (block_size == 0) return dequantize(stored, q);
  const Shape blocks = joined(sizes_between(q.scale, 0, q.scale.rank() - 1), {block_size});
  return dequantize(stored.reshape(blocks), q).reshape(stored.shape());
}

Value to_real(Builder& b, Value stored, const schema::Tensor& tensor) {
  if (!tensor.quantization || !is_integer(stored.dtype())) return stored;
  return dequantize_blocks({b, stored}, quantization_of(b, tensor),
                           tensor.quantization->block_size);
}

Value to_stored(Builder& b, Value real, const schema::Tensor& tensor) {
  if (!tensor.quantization || !is_float(real.dtype())) return real;
  return quantize({b, real}, quantization_of(b, tensor));
}

}  // namespace kiln::tflite
