#include "compose/normalization.h"

#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"

namespace kiln {

// The neighbouring channels get an axis of their own, which is reduced.
Expr local_response_norm(const Expr& x, int64_t size, double bias, double alpha, double beta) {
  Builder& b = x.builder();
  const Expr centre(b, unsqueeze(b, x, {2}));
  const int rank = centre.rank();
  const Dim& channels = x.dim(1);
  const Expr at =
      positions(b, channels, 1, rank) + (positions(b, size, 2, rank) - Dim((size - 1) / 2));
  const Expr index = clamp(at, 0, channels - 1);
  const Expr is_inside = equal(at, index);
  const Expr near = widened({b, b.gather(centre, {1}, {index})});
  const Expr base = sum(select(is_inside, near * near, 0), {2}) * alpha + bias;
  return (widened(centre) / power(base, base.like(beta))).cast(x.dtype()).reshape(x.shape());
}

// The mean comes off first, since x * factor - mean * factor would cancel.
Expr batch_norm(const Expr& x, const Expr& scale, const Expr& bias, const Expr& mean,
                const Expr& variance, double epsilon) {
  return (x - mean) * (scale / sqrt(variance + epsilon)) + bias;
}

}  // namespace kiln
