#include "compose/determinant.h"

#include "base/error.h"
#include "compose/control.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"

namespace kiln {
namespace {

constexpr int64_t kLargestUnrolled = 4;

// Clears column `step` below the diagonal. `state` is the matrices, [count, n, n], and the products
// of their pivots so far, [count, 1, 1]. Rows down to `step` are never read again.
Values eliminate(Builder& b, Value step, const Values& state) {
  const Value matrices = state[0];
  const Expr k = Expr(b, step).reshape({1, 1, 1});
  const Expr row = positions(b, matrices.dim(1), 1, 3);
  const Expr column(b, b.gather(matrices, {2}, {k}));
  const Expr best = position_of(Reduction::Max, select(row >= k, abs(column), -1), 1, Tie::First);
  const Expr pivot(b, b.gather(column, {1}, {best}));
  const Expr pivot_row(b, b.gather(matrices, {1}, {best}));

  const Value swapped = select(equal(row, best), k, row);
  const Expr factors = b.gather(column, {1}, {swapped}) / select(equal(pivot, 0), 1, pivot);
  return {b.gather(matrices, {1}, {swapped}) - factors * pivot_row,
          state[1] * select(equal(best, k), pivot, -pivot)};
}

}  // namespace

Value determinant(Builder& b, Value x) {
  if (x.rank() < 2)
    fail("a determinant needs 2 axes or more, but the shape is {}", to_string(x.shape()));
  const Dim n = x.shape().back();
  b.require(equal(x.dim(x.rank() - 2), n), "a matrix of {} by {} is not square",
            {x.dim(x.rank() - 2), n});
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const Expr matrices = as_real({b, x}).reshape({element_count(batch), n, n});
  Values state = {matrices, b.broadcast(matrices.like(1), {matrices.dim(0), 1, 1})};
  if (n.is_constant() && n.constant() <= kLargestUnrolled) {
    for (int64_t step = 0; step < n.constant(); ++step)
      state = eliminate(b, b.from_dim(step), state);
  } else {
    state = loop(b, n, {.carried = state}, [](Builder& body, Value step, const Values& carried) {
      return LoopState{.carried = eliminate(body, step, carried)};
    });
  }
  return b.cast(b.reshape(state[1], batch), x.dtype());
}

}  // namespace kiln
