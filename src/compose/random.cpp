#include "compose/random.h"

#include "base/error.h"
#include "compose/indexing.h"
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
  const Expr x = logits.cast(DType::F64).reshape({rows, 1, classes});
  const Value ends = cumulate(b, Reduction::Sum, exp(x - x.reduce(Reduction::Max, {2})), 2);
  const Expr point = uniform({DType::F64, {rows, samples, 1}}) * b.slice(ends, 2, classes - 1, 1);
  return (ends <= point).cast(DType::I64).reduce(Reduction::Sum, {2}).reshape({rows, samples});
}

}  // namespace kiln
