#include <algorithm>

#include "ops/constant.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "passes/rules/match.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

// Steps up to this size multiply with each other, and with a start, without overflow.
constexpr int64_t kMaxStep = 1 << 20;

bool has_small_steps(const Slice& slice) {
  return std::all_of(slice.step.begin(), slice.step.end(),
                     [](int64_t step) { return step >= -kMaxStep && step <= kMaxStep; });
}

Value drop_whole_slice(Node& node, Builder& /*b*/) {
  const auto* slice = node.as<Slice>();
  if (slice == nullptr || slice->shape != node.input(0).shape()) return {};
  // As many elements as there are, in rising order, are all of them.
  const bool rises =
      std::all_of(slice->step.begin(), slice->step.end(), [](int64_t step) { return step > 0; });
  return rises ? node.input(0) : Value();
}

Value merge_slices(Node& node, Builder& b) {
  const auto* outer = node.as<Slice>();
  if (outer == nullptr) return {};
  const auto* inner = node.input(0).made_by<Slice>();
  if (inner == nullptr || !has_small_steps(*inner) || !has_small_steps(*outer)) return {};
  Slice merged = *outer;
  for (size_t axis = 0; axis < merged.shape.size(); ++axis) {
    merged.start[axis] = inner->start[axis] + outer->start[axis] * inner->step[axis];
    merged.step[axis] *= inner->step[axis];
  }
  return b.add(merged, node.input(0).node()->inputs());
}

// A slice that lies within one part of a concatenation reads that part instead.
Value slice_one_part(Node& node, Builder& b) {
  const auto* slice = node.as<Slice>();
  if (slice == nullptr) return {};
  const auto* concat = node.input(0).made_by<Concat>();
  if (concat == nullptr || slice->step[concat->axis] != 1) return {};
  const int axis = concat->axis;
  Slice within = *slice;
  Dim& start = within.start[axis];
  for (const Value part : node.input(0).node()->inputs()) {
    if (always(at_least(start, 0)) && always(at_most(start + within.shape[axis], part.dim(axis)))) {
      return b.add(within, {part});
    }
    start = start - part.dim(axis);
  }
  return {};
}

Value concatenated(Builder& b, const Values& parts, int axis) {
  return parts.size() == 1 ? parts.front() : b.add(Concat{axis}, parts);
}

Value drop_empty_parts(Node& node, Builder& b) {
  const auto* concat = node.as<Concat>();
  if (concat == nullptr) return {};
  Values parts = node.inputs();
  std::erase_if(parts, [&](Value part) { return part.dim(concat->axis) == 0; });
  if (parts.empty()) return node.input(0);
  if (parts.size() > 1 && parts.size() == node.inputs().size()) return {};
  return concatenated(b, parts, concat->axis);
}

// Whether `value` is a concatenation that is only a part of another one, on the same axis.
bool is_nested(Value value) {
  const auto* inner = value.made_by<Concat>();
  if (inner == nullptr || value.use_count() != 1 || value.is_output()) return false;
  const auto* outer = value.users().front()->as<Concat>();
  return outer != nullptr && outer->axis == inner->axis;
}

// The outermost node flattens the whole nest at once, as level by level would take quadratic time.
Value flatten_concats(Node& node, Builder& b) {
  if (node.as<Concat>() == nullptr || is_nested(node.output())) return {};
  Values parts;
  Values pending(node.inputs().rbegin(), node.inputs().rend());
  while (!pending.empty()) {
    const Value part = pending.back();
    pending.pop_back();
    if (is_nested(part)) {
      pending.insert(pending.end(), part.node()->inputs().rbegin(), part.node()->inputs().rend());
    } else {
      parts.push_back(part);
    }
  }
  return parts == node.inputs() ? Value() : b.add(node.op(), parts);
}

// The one slice that is `first` followed by `second` along `axis`, if there is one.
Value joined_slice(Builder& b, Value first, Value second, int axis) {
  const auto* front = first.made_by<Slice>();
  const auto* back = second.made_by<Slice>();
  if (front == nullptr || back == nullptr || !has_small_steps(*front)) return {};
  if (first.node()->inputs() != second.node()->inputs() || front->step != back->step) return {};
  Shape next_start = front->start;
  next_start[axis] += front->shape[axis] * front->step[axis];
  if (next_start != back->start) return {};
  Slice joined = *front;
  joined.shape[axis] += back->shape[axis];
  return b.add(joined, first.node()->inputs());
}

Value join_neighbouring_slices(Node& node, Builder& b) {
  const auto* concat = node.as<Concat>();
  if (concat == nullptr) return {};
  Values parts;
  for (const Value part : node.inputs()) {
    const Value joined =
        parts.empty() ? Value() : joined_slice(b, parts.back(), part, concat->axis);
    if (joined) {
      parts.back() = joined;
    } else {
      parts.push_back(part);
    }
  }
  return parts.size() == node.inputs().size() ? Value() : concatenated(b, parts, concat->axis);
}

// Positions start, start + step, and so on.
struct Progression {
  Dim start;
  int64_t step;
};

// The positions that constant indices select on an axis of `size`, if they are evenly spaced.
std::optional<Progression> progression_of(const Tensor& indices, const Dim& size) {
  std::optional<Progression> result;
  int64_t count = 0;
  for (const int64_t index : indices.integers()) {
    if (index < -kMaxSize || index > kMaxSize) return std::nullopt;
    const Dim position = index < 0 ? size + index : Dim(index);
    if (!result) result = {position, 1};
    const Dim distance = position - result->start;
    if (count == 1 && distance.is_constant()) result->step = distance.constant();
    if (result->step == 0 || distance != result->step * count++) return std::nullopt;
  }
  return result;
}

Value gather_by_slicing(Node& node, Builder& b) {
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || gather->axes.size() != 1) return {};
  const Value data = node.input(0);
  const Tensor* indices = constant_of(node.input(1));
  const int axis = gather->axes.front();
  if (indices == nullptr || indices->sizes()[axis] != indices->count()) return {};
  const Dim& size = data.dim(axis);
  const auto positions = progression_of(*indices, size);
  if (!positions) return {};

  const auto [start, step] = *positions;
  const Dim last = start + step * (indices->count() - 1);
  const Condition in_range = at_least(min(min(start, last), size - 1 - max(start, last)), 0);
  if (never(in_range)) return {};  // the gather reports it, if it is ever run
  b.require(in_range, "positions {} to {} are out of range for an axis of size {}",
            {start, last, size});

  Slice slice{Shape(data.rank(), 0), Sizes(data.rank(), 1), data.shape()};
  slice.start[axis] = start;
  slice.step[axis] = step;
  slice.shape[axis] = indices->count();
  return b.add(slice, {data});
}

}  // namespace

Rules parts() {
  return {drop_whole_slice, merge_slices,    slice_one_part,
          drop_empty_parts, flatten_concats, join_neighbouring_slices,
          gather_by_slicing};
}

}  // namespace kiln::rules
