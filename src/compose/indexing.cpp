#include "compose/indexing.h"

#include <algorithm>

#include "base/error.h"
#include "compose/math.h"
#include "compose/shapes.h"
#include "ops/constant.h"
#include "ops/indexing.h"
#include "ops/scan.h"

namespace kiln {
namespace {

// Exporters write an open end as a huge number, of which this is about the least.
constexpr int64_t kOpenEnd = 999'999'999;

// A slice's bound as a position from `low` to `high`.
Dim resolve_bound(Builder& b, const Dim& bound, const Dim& size, const Dim& low, const Dim& high) {
  if (bound.is_constant()) {
    const int64_t number = std::clamp(bound.constant(), -kMaxSize, kMaxSize);
    if (number == kMaxSize) return high;
    if (number == -kMaxSize) return low;
    if (std::abs(number) >= kOpenEnd && b.decide(at_most(size, std::abs(number) - 1), true)) {
      return number > 0 ? high : low;
    }
  }
  if (bound == 0 && low == 0 && high == size) return 0;
  const Dim position = choose(b, at_least(bound, 0), true, bound, bound + size);
  return min(max(position, low), high);
}

// Where in an axis of `size` the element at `i`, which may lie outside it, is found.
Expr fold_inside(const Expr& i, const Dim& size, Border border) {
  if (border == Border::Edge) return clamp(i, 0, size - 1);
  if (border == Border::Wrap) return floor_mod(i, size);
  if (border == Border::Mirror) {
    const Expr phase = floor_mod(i, max(2 * size, 1));
    return min(phase, 2 * size - 1 - phase);
  }
  const Dim period = max(2 * size - 2, 1);
  const Expr phase = abs(i) % period;
  return min(phase, period - phase);
}

Shape positive_parts(Shape amounts) {
  for (Dim& amount : amounts) amount = max(amount, 0);
  return amounts;
}

// Removes what the negative amounts stand for.
Value crop(Builder& b, Value x, const Shape& before, const Shape& after) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim front = max(-before[axis], 0);
    const Dim removed = front + max(-after[axis], 0);
    if (removed == 0) continue;
    b.require(at_most(removed, x.dim(axis)), "cannot remove {} elements from axis {}, which has {}",
              {removed, axis, x.dim(axis)});
    x = b.slice(x, axis, front, x.dim(axis) - removed);
  }
  return x;
}

Value pad_from_inside(Builder& b, Value x, const Shape& before, const Shape& after, Border border) {
  Axes axes;
  Values indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim added = before[axis] + after[axis];
    if (added == 0) continue;
    b.require(either(at_least(x.dim(axis), 1), equal(added, 0)),
              "axis {} is empty, so it can only be padded with a constant", {axis});
    const Expr i = positions(b, x.dim(axis) + added, axis, x.rank()) - before[axis];
    axes.push_back(axis);
    indices.push_back(fold_inside(i, x.dim(axis), border));
  }
  return axes.empty() ? x : b.gather(x, axes, indices);
}

// What gather_nd and scatter_nd address, as operands for Gather and Scatter.
struct Slices {
  Value data;
  Axes axes;
  Values indices;
  Shape box;    // of all the slices, in the rank of `data`
  Shape shape;  // the same, as the caller sees it
};

Slices slices_at(Builder& b, Value x, Value indices, int batch_rank) {
  const int last = indices.rank() - 1;
  if (batch_rank < 0 || batch_rank > last) {
    fail("the indices have rank {}, but need {} batch axes and one more", last + 1, batch_rank);
  }
  const int64_t depth = b.known(indices.dim(last));
  if (depth > x.rank() - batch_rank) {
    fail("the indices address {} axes, but the data has {}", batch_rank + depth, x.rank());
  }
  const int end = batch_rank + static_cast<int>(depth);
  const Shape batch = sizes_between(x, 0, batch_rank);
  const Shape list = sizes_between(indices, batch_rank, last);
  const Shape slice = sizes_between(x, end, x.rank());
  require_shape(b, "the tensor of indices", indices, joined(joined(batch, list), {depth}));

  // The positions are listed along the first axis that they address. If there is none, they all
  // address the one element of a new axis.
  Slices slices;
  slices.data = depth == 0 ? unsqueeze(b, x, {batch_rank}) : x;
  slices.axes = axis_range(batch_rank, std::max(end, batch_rank + 1));
  Shape listed = joined(batch, {element_count(list)});
  listed.resize(slices.axes.back() + 1, 1);
  slices.box = joined(listed, slice);
  slices.shape = joined(joined(batch, list), slice);
  listed.resize(slices.data.rank(), 1);
  if (depth == 0) slices.indices = {fill(b, b.scalar(DType::I64, 0), listed)};
  for (int64_t k = 0; k < depth; ++k)
    slices.indices.push_back(b.reshape(b.slice(indices, last, k, 1), listed));
  return slices;
}

void expect_same_rank(Value x, Value indices) {
  if (indices.rank() == x.rank()) return;
  fail("the indices have rank {}, but the data has rank {}", indices.rank(), x.rank());
}

Dim range_count(Builder& b, Value start, Value limit, Value step, DType precision) {
  constexpr const char* kZeroStep = "the step must not be 0";
  if (is_float(start.dtype())) {
    b.require(equal(only_element_of(b, equal(Expr(b, step), 0)), 0), kZeroStep);
    const Expr span = Expr(b, limit).cast(precision) - b.cast(start, precision);
    return only_element_of(b, ceil(span / b.cast(step, precision)).cast(DType::I64));
  }
  const Dim stride = only_element_of(b, step);
  b.require(!equal(stride, 0), kZeroStep);
  const Dim direction = choose(b, at_least(stride, 0), true, 1, -1);
  const Dim span = only_element_of(b, limit) - only_element_of(b, start);
  return ceil_div(span * direction, max(stride * direction, 1));
}

}  // namespace

Expr positions(Builder& b, const Dim& count, int axis, int rank, DType dtype) {
  return {b, place_at(b, b.cast(b.iota(count), dtype), axis, rank)};
}

Value slice_between(Builder& b, Value x, int axis, const Dim& start, const Dim& end, int64_t step,
                    EarlyStart early) {
  if (step == 0) fail("the step on axis {} must not be 0", axis);
  step = std::clamp(step, -kMaxSize, kMaxSize);
  const Dim size = x.dim(axis);
  const bool forward = step > 0;
  const Dim high = forward ? size : size - 1;
  const Dim low = forward ? 0 : -1;
  const Dim lowest_start = early == EarlyStart::MovesToFirst ? 0 : low;
  const Dim first = min(resolve_bound(b, start, size, lowest_start, high), high);
  const Dim stop = resolve_bound(b, end, size, low, high);
  const Dim count = max(ceil_div(forward ? stop - first : first - stop, std::abs(step)), 0);
  return b.slice(x, axis, max(first, 0), count, step);
}

Values split(Builder& b, Value x, int axis, const Shape& sizes) {
  require_non_negative(b, "sizes", sizes);
  Dim total = 0;
  for (const Dim& size : sizes) total += size;
  Shape details = sizes;
  details.insert(details.end(), {total, x.dim(axis)});
  b.require(equal(total, x.dim(axis)),
            format("sizes {} add up to {{}}, but axis {} of \"{}\" has {{}}", placeholders(sizes),
                   axis, x.name()),
            details);
  Values parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(b.slice(x, axis, start, size));
    start += size;
  }
  return parts;
}

Value take(Builder& b, Value x, Value indices, int axis) {
  if (!is_integer(indices.dtype())) fail("indices must be integers, not {}", name(indices.dtype()));
  if (indices.rank() > 0) {
    const Value data = unsqueeze(b, x, axis_range(axis + 1, axis + indices.rank()));
    return b.gather(data, {axis}, {place_at(b, indices, axis, data.rank())});
  }
  const Tensor* constant = constant_of(indices);
  if (constant == nullptr) {
    return squeeze(b, b.gather(x, {axis}, {place_at(b, indices, 0, x.rank())}), {axis});
  }
  // One fixed index is a slice, which targets need not copy.
  const int64_t index = constant->integers().front();
  b.require(at_least(x.dim(axis), index < 0 ? -Dim(index) : Dim(index) + 1),
            "index {} is out of range for axis {}, which has size {}", {index, axis, x.dim(axis)});
  return squeeze(b, b.slice(x, axis, index < 0 ? x.dim(axis) + index : index, 1), {axis});
}

Value take_along(Builder& b, Value x, Value indices, int axis) {
  expect_same_rank(x, indices);
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = b.slice(x, other, 0, indices.dim(other));
  }
  return b.gather(x, {axis}, {indices});
}

Value gather_nd(Builder& b, Value x, Value indices, int batch_rank) {
  const Slices slices = slices_at(b, x, indices, batch_rank);
  return b.reshape(b.gather(slices.data, slices.axes, slices.indices), slices.shape);
}

Value scatter_along(Builder& b, Value x, Value indices, Value updates, int axis,
                    std::optional<Reduction> reduction) {
  expect_same_rank(x, indices);
  require_shape(b, "the tensor of updates", updates, indices.shape());
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    b.require(at_most(indices.dim(other), x.dim(other)),
              "the indices have size {} on axis {}, where the data has only {}",
              {indices.dim(other), other, x.dim(other)});
  }
  return b.add(Scatter{{axis}, reduction}, {x, b.reshape(updates, indices.shape()), indices});
}

Value scatter_nd(Builder& b, Value x, Value indices, Value updates,
                 std::optional<Reduction> reduction) {
  const Slices slices = slices_at(b, x, indices, 0);
  require_shape(b, "the tensor of updates", updates, slices.shape);
  Values operands = {slices.data, b.reshape(updates, slices.box)};
  operands.insert(operands.end(), slices.indices.begin(), slices.indices.end());
  return b.reshape(b.add(Scatter{slices.axes, reduction}, operands), x.shape());
}

Value reverse(Builder& b, Value x, int axis) {
  return b.slice(x, axis, max(x.dim(axis) - 1, 0), x.dim(axis), -1);
}

Value reverse_prefixes(Builder& b, Value x, Value lengths, int batch_axis, int axis) {
  if (batch_axis == axis) fail("axis {} cannot be both that of the batch and that of time", axis);
  require_shape(b, "the list of lengths", lengths, {x.dim(batch_axis)});
  const Value length = place_at(b, b.cast(lengths, DType::I64), batch_axis, x.rank());
  const Expr i = positions(b, x.dim(axis), axis, x.rank());
  return b.gather(x, {axis}, {select(i < length, length - i - 1, i)});
}

Value cumulate(Builder& b, Reduction reduction, Value x, int axis, ScanMode scan) {
  if (scan.reverse) x = reverse(b, x, axis);
  if (scan.exclusive) {
    const Shape none(x.rank());
    Shape before = none;
    before[axis] = 1;
    const Value identity =
        b.constant(identity_of(scan.of_logarithms ? Reduction::Max : reduction, x.dtype()));
    x = b.slice(b.pad(x, before, none, identity), axis, 0, x.dim(axis));
  }
  x = b.add(Scan{reduction, axis, scan.of_logarithms}, {x});
  return scan.reverse ? reverse(b, x, axis) : x;
}

Value pad_or_crop(Builder& b, Value x, const Shape& before, const Shape& after, Border border,
                  Value fill) {
  const Shape added_before = positive_parts(before);
  const Shape added_after = positive_parts(after);
  if (border == Border::Constant)
    return crop(b, b.pad(x, added_before, added_after, fill), before, after);
  return pad_from_inside(b, crop(b, x, before, after), added_before, added_after, border);
}

Value range(Builder& b, Value start, Value limit, Value step, DType precision) {
  const Dim count = max(range_count(b, start, limit, step, precision), 0);
  const Expr first = widened({b, start});
  return (positions(b, count, 0, 1, first.dtype()) * widened({b, step}) + first)
      .cast(start.dtype());
}

}  // namespace kiln
