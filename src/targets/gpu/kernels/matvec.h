#pragma once

#include "targets/gpu/kernels/epilogue.h"
#include "targets/gpu/kernels/matrix.h"

namespace kiln::gpu {

// Each row unpacks the weights again, so beyond this many the tiled product is faster.
inline constexpr int kMaxMatvecRows = 8;

// A device whose groups are too small for it takes the tiled product for any number of rows.
bool has_matvec(const Machine& machine);

// A few rows times packed weights, with the epilogue. A work-group takes one row and 16 columns,
// whose words are one stretch of memory, and its threads share out the depth.
void emit_matvec(Kernel& k, const Matrix& left, const PackedWeights& weights,
                 const Destination& result);

}  // namespace kiln::gpu
