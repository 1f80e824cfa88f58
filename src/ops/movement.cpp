#include "ops/movement.h"

#include "base/error.h"
#include "ir/condition.h"
#include "ops/rules.h"
#include "ops/walk.h"

namespace kiln {
namespace {

void fill_from(const Tensor& x, const Placement& source, Tensor& result) {
  copy_box(result.sizes(), x, source, result, dense(result.sizes()));
}

bool may_index(const Dim& position, const Dim& size) {
  return !never(at_least(position, 0)) && !always(at_least(position, size));
}

}  // namespace

void Reshape::fields(Fields& f) const { f.add("shape", shape); }

Types Reshape::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  expect_not_negative(kName, "shape", shape);
  const Type& x = inputs[0];
  if (!may_agree(element_count(x.shape), element_count(shape))) {
    fail("cannot reshape {} to {}: {} elements are not {}", to_string(x), to_string(shape),
         to_string(element_count(x.shape)), to_string(element_count(shape)));
  }
  return {{x.dtype, shape}};
}

void Reshape::evaluate(Evaluation& e) const {
  Reshape{bound(shape, e)}.infer(types_of(e.inputs()));
  e.set_output(0, e.input(0).reshaped(e.sizes(shape)));
}

void Transpose::fields(Fields& f) const { f.add("permutation", permutation); }

Types Transpose::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  const Type& x = inputs[0];
  expect_entries(kName, "a permutation", permutation.size(), x.rank());
  expect_distinct_axes(kName, permutation, x);
  return {{x.dtype, permuted(x.shape, permutation)}};
}

void Transpose::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const Tensor& x = e.input(0);
  fill_from(x, {permuted(row_major_strides(x.sizes()), permutation)}, result);
}

void Broadcast::fields(Fields& f) const { f.add("shape", shape); }

Types Broadcast::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  const Type& x = inputs[0];
  expect_entries(kName, "sizes", shape.size(), x.rank());
  expect_not_negative(kName, "shape", shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (may_agree(x.shape[axis], 1) || may_agree(x.shape[axis], shape[axis])) continue;
    fail("cannot broadcast {} to {}: they differ on axis {}", to_string(x), to_string(shape), axis);
  }
  return {{x.dtype, shape}};
}

void Broadcast::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(Broadcast{bound(shape, e)}, e);
  fill_from(e.input(0), broadcasting(e.input(0).sizes()), result);
}

void Slice::fields(Fields& f) const {
  f.add("start", start);
  f.add("step", step);
  f.add("shape", shape);
}

Types Slice::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  const Type& x = inputs[0];
  expect_entries(kName, "starts", start.size(), x.rank());
  expect_entries(kName, "steps", step.size(), x.rank());
  expect_entries(kName, "sizes", shape.size(), x.rank());
  expect_not_negative(kName, "shape", shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (step[axis] == 0) fail("{}: the step on axis {} must not be 0", kName, axis);
    if (shape[axis].lower() < 1) continue;  // taking nothing is never out of range
    const Dim last = start[axis] + (shape[axis] - 1) * step[axis];
    if (may_index(start[axis], x.shape[axis]) && may_index(last, x.shape[axis])) continue;
    fail("{}: elements {} to {} are not all on axis {} of {}", kName, to_string(start[axis]),
         to_string(last), axis, to_string(x));
  }
  return {{x.dtype, shape}};
}

void Slice::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(Slice{bound(start, e), step, bound(shape, e)}, e);
  if (result.count() == 0) return;
  const Tensor& x = e.input(0);
  Placement source = dense(x.sizes());
  for (int axis = 0; axis < x.rank(); ++axis) {
    source.offset += e.size(start[axis]) * source.strides[axis];
    // A step that is never taken may be large enough to overflow.
    if (result.sizes()[axis] > 1) source.strides[axis] *= step[axis];
  }
  fill_from(x, source, result);
}

void Concat::fields(Fields& f) const { f.add("axis", int64_t{axis}); }

Types Concat::infer(const Types& inputs) const {
  if (inputs.empty()) fail("{} needs at least one operand", kName);
  Type result = inputs[0];
  expect_distinct_axes(kName, {axis}, result);
  result.shape[axis] = 0;
  for (const Type& part : inputs) {
    expect_same_dtype(kName, inputs[0], part);
    const auto reject = [&](std::string_view reason) {
      fail("cannot join {} and {} on axis {}: {}", to_string(inputs[0]), to_string(part), axis,
           reason);
    };
    if (part.rank() != result.rank()) reject("their ranks differ");
    for (int i = 0; i < result.rank(); ++i) {
      Dim& size = result.shape[i];
      if (i != axis && !may_agree(size, part.shape[i])) reject(format("they differ on axis {}", i));
      size = i == axis ? size + part.shape[i] : plainer(size, part.shape[i]);
    }
  }
  return {result};
}

void Concat::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  Placement target = dense(result.sizes());
  for (const Tensor& part : e.inputs()) {
    copy_box(part.sizes(), part, dense(part.sizes()), result, target);
    target.offset += part.sizes()[axis] * target.strides[axis];
  }
}

void Pad::fields(Fields& f) const {
  f.add("before", before);
  f.add("after", after);
}

Types Pad::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 2);
  Type result = inputs[0];
  expect_same_dtype(kName, result, inputs[1]);
  if (inputs[1].rank() != 0) fail("{} fills with a scalar, not {}", kName, to_string(inputs[1]));
  for (const Shape* amounts : {&before, &after}) {
    expect_entries(kName, "amounts", amounts->size(), result.rank());
    expect_not_negative(kName, "amounts", *amounts);
    for (int axis = 0; axis < result.rank(); ++axis) result.shape[axis] += (*amounts)[axis];
  }
  return {result};
}

void Pad::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(Pad{bound(before, e), bound(after, e)}, e);
  const Tensor& x = e.input(0);
  fill_from(e.input(1), {Sizes(x.rank(), 0)}, result);
  Placement inside = dense(result.sizes());
  for (int axis = 0; axis < x.rank(); ++axis) {
    inside.offset += e.size(before[axis]) * inside.strides[axis];
  }
  copy_box(x.sizes(), x, dense(x.sizes()), result, inside);
}

}  // namespace kiln
