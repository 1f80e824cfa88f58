#pragma once

#include "ops/pointwise.h"
#include "ops/reduce.h"
#include "targets/gpu/source/term.h"

// The primitives on single elements, as source. In a register a 16-bit float is an f32, and a
// storage-only type is its bits. An operand may be written out several times, so it is a name.
namespace kiln::gpu {

std::string_view register_type(DType dtype);
std::string_view memory_type(DType dtype);
Term from_memory(DType dtype, const Term& stored);
Term to_memory(DType dtype, const Term& x);

// The element at `offset` of a tensor.
Term literal(const Tensor& tensor, int64_t offset = 0);

// `dtype` is that of the last operand.
Term apply_function(Fn fn, DType dtype, const std::vector<Term>& operands);
Term apply_cast(const Term& x, DType from, DType to);  // neither is a float of under 16 bits
Term apply_bitcast(const Term& x, DType from, DType to);
Term combine(Reduction reduction, DType dtype, const Term& accumulated, const Term& x);
Term multiply_add(DType dtype, const Term& a, const Term& b, const Term& accumulated);

}  // namespace kiln::gpu
