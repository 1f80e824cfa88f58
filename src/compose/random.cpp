#include "compose/random.h"

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/selection.h"
#include "compose/shapes.h"

namespace kiln {

Expr draw(Builder& b, Distribution distribution, const Type& type,
          const std::optional<Seed>& seed) {
  require_non_negative(b, "shape", type.shape);
  return {b, b.add(Random{distribution, type, seed}, {})};
}

Expr draw_classes(const Expr& logits, const Dim& samples, const std::optional<Seed>& seed) {
  return draw_classes(logits, samples, [&](const Type& type) {
    return draw(logits.builder(), Distribution::Uniform, type, seed);
  });
}

// The classes share a line by their weights. A point on it lies past the ends of as many as its own
// class has before it.
Expr draw_classes(const Expr& logits, const Dim& samples,
                  const std::function<Expr(const Type&)>& uniform) {
  if (logits.rank() != 2) fail("the logits must be a matrix, but have rank {}", logits.rank());
  Builder& b = logits.builder();
  const Dim rows = logits.dim(0);
  const Dim classes = logits.dim(1);
  b.require(at_least(classes, 1), "there is no class to draw");
  const Expr x = logits.cast(DType::F64);
  const Value ends = cumulate(b, Reduction::Sum, exp(x - x.reduce(Reduction::Max, {1})), 1);
  const Expr points = uniform({DType::F64, {rows, samples}}) * b.slice(ends, 1, classes - 1, 1);
  // A search takes a step for each bit of the count, which pays only for many samples.
  constexpr int64_t kFewSamples = 16;
  if (samples.upper() > kFewSamples)
    return select(is_nan(points), 0, search_sorted(b, ends, points, /*after_equals=*/true));
  const Expr is_past = unsqueeze(b, ends, {1}) <= points.reshape({rows, samples, 1});
  return is_past.cast(DType::I64).reduce(Reduction::Sum, {2}).reshape({rows, samples});
}

}  // namespace kiln
