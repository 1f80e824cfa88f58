#include "compose/selection.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "ops/constant.h"
#include "ops/selection.h"

namespace kiln {
namespace {

Dim count_between(Builder& b, std::string name, int64_t least, int64_t most) {
  least = std::clamp<int64_t>(least, 0, kMaxSize);
  most = std::clamp(most, least, kMaxSize);
  return least == most ? Dim(least) : b.new_symbol(std::move(name), least, most);
}

}  // namespace

Chosen top_k(Builder& b, Value x, int axis, const Dim& k, bool largest, bool sorted) {
  b.require(at_least(k, 0), "k is {}, but must not be negative", {k});
  b.require(at_most(k, x.dim(axis)), "k is {}, but axis {} has only {} elements",
            {k, axis, x.dim(axis)});
  const Value positions = b.add(TopK{axis, k, largest, sorted}, {x});
  return {b.gather(x, {axis}, {positions}), positions};
}

Value non_zero(Builder& b, Value x) {
  const Value flags = b.cast(x, DType::Bool);
  if (const Tensor* known = constant_of(flags)) {
    return b.add(NonZero{std::ranges::count(known->integers(), 1)}, {flags});
  }
  return b.add(NonZero{count_between(b, "found", 0, element_count(x.shape()).upper())}, {flags});
}

Value compress(Builder& b, Value x, Value keep, int axis) {
  if (keep.rank() != 1) fail("the condition must be a vector, but has rank {}", keep.rank());
  return take(b, x, squeeze(b, non_zero(b, keep), {1}), axis);
}

Distinct unique(Builder& b, Value x, int axis, bool sorted, bool equal_nan) {
  Axes axis_first = all_axes(x.rank());
  std::rotate(axis_first.begin(), axis_first.begin() + axis, axis_first.begin() + axis + 1);
  const Dim& size = x.dim(axis);
  const Dim count = count_between(b, "distinct", std::min<int64_t>(size.lower(), 1), size.upper());
  const Values groups =
      b.add_multi(Unique{count, sorted, equal_nan}, {flatten(b, b.transpose(x, axis_first), 1)});
  return {take(b, x, groups[0], axis), groups[0], groups[1], groups[2]};
}

// A binary search that settles one bit of the count at a time, so that it needs no branches.
Value search_sorted(Builder& b, Value sorted, Value values, bool after_equals) {
  const Dim size = sorted.dim(1);
  const Value from_one = b.pad(sorted, {0, 1}, {0, 0}, b.scalar(sorted.dtype(), 0));
  Expr count(b, fill(b, b.scalar(DType::I64, 0), values.shape()));
  for (auto bit = std::bit_floor<uint64_t>(std::min(size.upper(), kMaxSize)); bit > 0; bit /= 2) {
    const Expr more = min(count + static_cast<double>(bit), size);
    const Expr last(b, b.gather(from_one, {1}, {more}));
    count = select(after_equals ? !(values < last) : last < values, more, count);
  }
  return count;
}

Value non_max_suppression(Builder& b, Value boxes, Value scores, const Dim& most,
                          Value overlap_limit, Value score_bar) {
  if (scores.rank() != 3) {
    fail("the scores have shape {}, but must be [images, classes, boxes]",
         to_string(scores.shape()));
  }
  require_shape(b, "the list of boxes", boxes, {scores.dim(0), scores.dim(2), 4});
  Values operands = {boxes, scores, as_scalar(b, overlap_limit)};
  if (score_bar) operands.push_back(as_scalar(b, score_bar));
  for (Value& operand : operands) operand = b.cast(operand, DType::F32);

  const Dim each = min(scores.dim(2), std::clamp<int64_t>(most.upper(), 0, kMaxSize));
  const Dim count = count_between(b, "kept", 0, (scores.dim(0) * scores.dim(1) * each).upper());
  return b.add(NonMaxSuppression{count, most}, operands);
}

}  // namespace kiln
