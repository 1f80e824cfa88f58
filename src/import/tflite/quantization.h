#pragma once

#include "compose/quantization.h"
#include "import/tflite/schema.h"

// Between a tensor's stored values and the real numbers that they stand for.
namespace kiln::tflite {

Quantization quantization_of(Builder& b, const schema::Tensor& tensor);  // which must have one

// With a `block_size`, the last axis of `stored` has a scale for each block: see the schema.
Value dequantize_blocks(const Expr& stored, const Quantization& q, int64_t block_size);

// These leave the values of a tensor that is not quantised as they are.
Value to_real(Builder& b, Value stored, const schema::Tensor& tensor);
Value to_stored(Builder& b, Value real, const schema::Tensor& tensor);

}  // namespace kiln::tflite
