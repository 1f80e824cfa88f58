#include "ops/reordering.h"

#include "ops/movement.h"

namespace kiln {

std::optional<Axes> source_axes(Value x) {
  if (const auto* transpose = x.made_by<Transpose>()) return transpose->permutation;
  if (x.made_by<Reshape>() == nullptr) return std::nullopt;
  const Shape& from = x.node()->input(0).shape();
  Axes sources;
  int next = 0;
  const auto skip_ones = [&] {
    while (next < std::ssize(from) && from[next] == 1) ++next;
  };
  for (const Dim& size : x.shape()) {
    if (size != 1) skip_ones();
    const bool is_kept = next < std::ssize(from) && from[next] == size;
    if (!is_kept && size != 1) return std::nullopt;
    sources.push_back(is_kept ? next++ : kNewAxis);
  }
  skip_ones();
  return next == std::ssize(from) ? std::optional(sources) : std::nullopt;
}

Value reorder_like(Builder& b, Value view, Value x) {
  const Axes sources = source_axes(view).value_or(Axes());
  if (view.made_by<Transpose>() != nullptr) return b.transpose(x, sources);
  Shape shape;
  for (const int axis : sources) shape.push_back(axis == kNewAxis ? 1 : x.dim(axis));
  return b.reshape(x, shape);
}

}  // namespace kiln
