// Primitives with their operands checked. Where a function applies the type rule first, that is to
// reject bad ranks and attributes before it looks at any size.
#include <algorithm>

#include "base/error.h"
#include "ops/builder.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace kiln {
namespace {

void check_axis(Value x, int axis) {
  if (axis < 0 || axis >= x.rank()) fail("{} has no axis {}", to_string(x.type()), axis);
}

bool all_zero(const Shape& amounts) {
  return std::all_of(amounts.begin(), amounts.end(), [](const Dim& amount) { return amount == 0; });
}

void require_sizes(Builder& b, const Shape& shape) {
  for (const Dim& size : shape) {
    if (size.lower() < 0)
      b.require(at_least(size, 0), format("shape {} has a negative size", placeholders(shape)),
                shape);
  }
}

void require_padding(Builder& b, const Shape& before, const Shape& after) {
  for (const Dim& amount : joined(before, after)) {
    b.require(at_least(amount, 0), "the padding {} is negative", {amount});
  }
}

}  // namespace

Value Builder::pointwise(Fn fn, const Values& operands) {
  return add(Pointwise{fn}, align(operands));
}

Value Builder::cast(Value x, DType to) { return x.dtype() == to ? x : add(Cast{to}, {x}); }

Value Builder::reduce(Reduction reduction, Value x, Axes axes) {
  for (const int axis : axes) check_axis(x, axis);
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  std::erase_if(axes, [&](int axis) { return x.dim(axis) == 1; });
  return axes.empty() ? x : add(Reduce{reduction, std::move(axes)}, {x});
}

Value Builder::reshape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require_sizes(*this, shape);
  require(equal(element_count(x.shape()), element_count(shape)),
          format("cannot reshape {} to {}: their element counts differ", placeholders(x.shape()),
                 placeholders(shape)),
          joined(x.shape(), shape));
  return add(Reshape{shape}, {x});
}

Value Builder::transpose(Value x, const Axes& permutation) {
  return permutation == all_axes(x.rank()) ? x : add(Transpose{permutation}, {x});
}

Value Builder::broadcast(Value x, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  if (x.rank() > rank) fail("cannot broadcast {} to {}", to_string(x.shape()), to_string(shape));
  const Value raised = raise_rank(x, rank);
  if (raised.shape() == shape) return raised;
  require_sizes(*this, shape);
  const std::string message =
      format("cannot broadcast {} to {}", placeholders(x.shape()), placeholders(shape));
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& size = raised.dim(axis);
    require(either(equal(size, shape[axis]), equal(size, 1)), message, joined(x.shape(), shape));
  }
  return add(Broadcast{shape}, {raised});
}

Value Builder::slice(Value x, int axis, const Dim& start, const Dim& size, int64_t step) {
  check_axis(x, axis);
  if (step == 0) fail("a slice cannot have a step of 0");
  if (size.upper() <= 1) step = 1;
  if (start == 0 && step == 1 && size == x.dim(axis)) return x;

  require(at_least(size, 0), "a slice cannot have {} elements", {size});
  const Dim last = start + (size - 1) * step;
  const Dim room =
      step > 0 ? min(start, x.dim(axis) - 1 - last) : min(last, x.dim(axis) - 1 - start);
  require(either(at_most(size, 0), at_least(room, 0)),
          "a slice of {} elements from {} with step {} leaves axis {}, which has {}",
          {size, start, step, axis, x.dim(axis)});

  Slice op{Shape(x.rank(), 0), Sizes(x.rank(), 1), x.shape()};
  op.start[axis] = size == 0 ? 0 : start;
  op.step[axis] = step;
  op.shape[axis] = size;
  return add(op, {x});
}

Value Builder::concat(const Values& parts, int axis) {
  const Shape shape = Concat{axis}.infer(types_of(parts))[0].shape;
  Values filled;
  for (const Value part : parts) {
    for (int other = 0; other < part.rank(); ++other) {
      if (other == axis || part.dim(other) == shape[other]) continue;
      require(equal(part.dim(other), shape[other]),
              "parts that are joined along axis {} have sizes {} and {} on axis {}",
              {axis, shape[other], part.dim(other), other});
    }
    if (part.dim(axis) != 0) filled.push_back(part);
  }
  if (filled.empty()) return parts[0];
  return filled.size() == 1 ? filled[0] : add(Concat{axis}, filled);
}

Value Builder::pad(Value x, const Shape& before, const Shape& after, Value fill) {
  require_padding(*this, before, after);
  const Pad op{before, after};
  fill = reshape(fill, {});
  op.infer({x.type(), fill.type()});
  return all_zero(before) && all_zero(after) ? x : add(op, {x, fill});
}

Value Builder::gather(Value data, const Axes& axes, const Values& indices) {
  for (const int axis : axes) check_axis(data, axis);
  Values operands = {data};
  for (const Value index : indices) {
    if (index.rank() != data.rank()) {
      fail("indices {} must have the rank of the data {}", to_string(index.type()),
           to_string(data.type()));
    }
    operands.push_back(index);
  }
  const auto broadcasts = [&](size_t operand, int axis) {
    return operand > 0 || std::find(axes.begin(), axes.end(), axis) == axes.end();
  };
  return add(Gather{axes}, align_axes(std::move(operands), broadcasts));
}

Value Builder::matmul(Value a, Value b) {
  if (a.rank() < 2 || b.rank() < 2)
    fail("cannot multiply {} by {}: matrices need two axes", to_string(a.type()),
         to_string(b.type()));
  require(equal(a.shape().back(), b.dim(b.rank() - 2)),
          format("cannot multiply {} by {}: the inner sizes differ", placeholders(a.shape()),
                 placeholders(b.shape())),
          joined(a.shape(), b.shape()));
  const int batch_rank = std::max(a.rank(), b.rank()) - 2;
  return add(MatMul{},
             align_axes(raise_ranks({a, b}), [&](size_t, int axis) { return axis < batch_rank; }));
}

Value Builder::conv(Value x, Value weights, const Window& window, int64_t groups) {
  const Conv op{window, groups};
  op.infer({x.type(), weights.type()});
  require(equal(x.dim(1), weights.dim(1) * groups),
          "the input has {} channels, but the weights take {}",
          {x.dim(1), weights.dim(1) * groups});
  require(equal(floor_mod(weights.dim(0), groups), 0), "{} output channels cannot form {} groups",
          {weights.dim(0), groups});
  for (int axis = 0; axis < window.rank(); ++axis) {
    require(equal(weights.dim(axis + 2), window.size[axis]),
            "the weights have size {} on axis {}, but the window has {}",
            {weights.dim(axis + 2), axis + 2, window.size[axis]});
  }
  require_fit(x.shape(), window);
  return add(op, {x, weights});
}

Value Builder::pool(Reduction reduction, Value x, const Window& window) {
  const Pool op{reduction, window};
  op.infer({x.type()});
  require_fit(x.shape(), window);
  return add(op, {x});
}

void Builder::require_fit(const Shape& input, const Window& window) {
  require_padding(*this, window.pad_before, window.pad_after);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim padded = input[axis + 2] + window.pad_before[axis] + window.pad_after[axis];
    require(at_least(padded, window.extent(axis)),
            "the input is too small: axis {} has size {} with its padding, but the window spans {}",
            {axis + 2, padded, window.extent(axis)});
  }
}

}  // namespace kiln
