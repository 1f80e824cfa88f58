#include "compose/shapes.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace kiln {
namespace {

bool contains(const Axes& axes, int axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

Shape with_leading_ones(Shape shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

}  // namespace

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes resolve_axes(const Sizes& axes, int rank) {
  Axes resolved;
  for (const int64_t given : axes) {
    const int axis = resolve_axis(given, rank);
    if (contains(resolved, axis)) fail("axes {} repeat axis {}", to_string(axes), axis);
    resolved.push_back(axis);
  }
  return resolved;
}

Axes axis_range(int begin, int end) {
  Axes axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes unit_axes(Builder& b, Value x) {
  Axes axes = all_axes(x.rank());
  std::erase_if(axes, [&](int axis) { return !b.decide(equal(x.dim(axis), 1), false); });
  return axes;
}

Shape sizes_between(Value x, int begin, int end) {
  if (begin < 0 || end < begin || end > x.rank()) {
    fail("\"{}\" has shape {}, which has too few axes", x.name(), to_string(x.shape()));
  }
  return {x.shape().begin() + begin, x.shape().begin() + end};
}

Shape elements_of(Builder& b, Value x) {
  return b.dims(b.reshape(x, {b.known(element_count(x.shape()))}));
}

Dim only_element_of(Builder& b, Value x) { return b.dims(as_scalar(b, x)).front(); }

Dim choose(Builder& b, const Condition& condition, bool guess, const Dim& yes, const Dim& no) {
  if (yes == no) return yes;
  if (condition.proved() || condition.value.from_inputs()) {
    return b.decide(condition, guess) ? yes : no;
  }
  return no + condition.indicator() * (yes - no);
}

void require_non_negative(Builder& b, std::string_view what, const Shape& sizes) {
  const std::string message = format("{} {} must not be negative", what, placeholders(sizes));
  for (const Dim& size : sizes) b.require(at_least(size, 0), message, sizes);
}

void require_shape(Builder& b, std::string_view what, Value x, const Shape& shape) {
  const std::string message = format("{} has shape {}, but must have {}", what,
                                     placeholders(x.shape()), placeholders(shape));
  const Shape details = joined(x.shape(), shape);
  b.require(equal(x.rank(), std::ssize(shape)), message, details);
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.require(equal(x.dim(axis), shape[axis]), message, details);
  }
}

Value flatten(Builder& b, Value x, int axis) {
  const auto cut = x.shape().begin() + axis;
  return b.reshape(x, {element_count(Shape(x.shape().begin(), cut)),
                       element_count(Shape(cut, x.shape().end()))});
}

Value as_vector(Builder& b, Value x) { return b.reshape(x, {element_count(x.shape())}); }

Value as_scalar(Builder& b, Value x) {
  b.require(
      equal(element_count(x.shape()), 1),
      format("\"{}\" must have one element, but has shape {}", x.name(), placeholders(x.shape())),
      x.shape());
  return b.reshape(x, {});
}

Value squeeze(Builder& b, Value x, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (contains(axes, axis)) {
      b.require(equal(x.dim(axis), 1), "axis {} cannot be dropped: its size is {}, not 1",
                {axis, x.dim(axis)});
    } else {
      shape.push_back(x.dim(axis));
    }
  }
  return b.reshape(x, shape);
}

Value unsqueeze(Builder& b, Value x, const Axes& axes) {
  Shape shape;
  int next = 0;
  for (int axis = 0; axis < x.rank() + std::ssize(axes); ++axis) {
    shape.push_back(contains(axes, axis) ? Dim(1) : x.dim(next++));
  }
  return b.reshape(x, shape);
}

Value place_at(Builder& b, Value x, int axis, int rank) {
  if (axis + x.rank() > rank) {
    fail("shape {} does not fit at axis {} of rank {}", to_string(x.shape()), axis, rank);
  }
  Shape shape = with_leading_ones(x.shape(), axis + x.rank());
  shape.resize(rank, 1);
  return b.reshape(x, shape);
}

Value reshape_inferring(Builder& b, Value x, Shape shape) {
  const bool marked = std::find(shape.begin(), shape.end(), Dim(-1)) != shape.end();
  Shape wild;  // 1 for the size that is -1, and 0 for the others
  Dim wild_count = 0;
  for (const Dim& size : shape) {
    wild.push_back(marked ? Dim(size == -1 ? 1 : 0) : choose(b, equal(size, -1), false, 1, 0));
    wild_count += wild.back();
  }
  const std::string invalid =
      format("shape {} may have one -1, and no other negative size", placeholders(shape));
  b.require(at_most(wild_count, 1), invalid, shape);

  // An axis that stays is left out of the quotient, which is then right even if that axis is empty.
  Shape old_sizes = x.shape();
  Dim divisor = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (i < old_sizes.size() && shape[i] == old_sizes[i]) {
      old_sizes[i] = 1;
      continue;
    }
    b.require(at_least(shape[i] + wild[i], 0), invalid, shape);
    divisor *= shape[i] + 2 * wild[i];
  }
  if (wild_count == 0) return b.reshape(x, shape);

  const Dim rest = divisor == 0 ? Dim(0) : floor_div(element_count(old_sizes), divisor);
  const Shape details = joined(x.shape(), shape);
  for (size_t i = 0; i < shape.size(); ++i) shape[i] += wild[i] * (rest + 1);
  b.require(equal(element_count(shape), element_count(x.shape())),
            format("cannot reshape {} to {}", placeholders(x.shape()), placeholders(shape)),
            details);
  return b.reshape(x, shape);
}

Value expand(Builder& b, Value x, Shape shape) {
  require_non_negative(b, "shape", shape);
  const std::string mismatch =
      format("shapes {} and {} do not broadcast", placeholders(x.shape()), placeholders(shape));
  const Shape details = joined(x.shape(), shape);
  shape = with_leading_ones(std::move(shape), x.rank());
  const Shape own = with_leading_ones(x.shape(), shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (own[i] == 1) continue;
    if (own[i].is_constant()) {
      b.require(either(equal(shape[i], 1), equal(shape[i], own[i])), mismatch, details);
      shape[i] = own[i];
    } else {
      shape[i] = choose(b, equal(shape[i], 1), false, own[i], shape[i]);
    }
  }
  return b.broadcast(x, shape);
}

Value fit_to(Builder& b, Value x, const Shape& shape) {
  if (x.rank() > std::ssize(shape)) {
    fail("shape {} does not broadcast to {}", to_string(x.shape()), to_string(shape));
  }
  Shape fitted = with_leading_ones(x.shape(), shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (fitted[i] != 1) fitted[i] = shape[i];
  }
  return b.broadcast(x, fitted);
}

Value fill(Builder& b, Value scalar, const Shape& shape) {
  require_non_negative(b, "shape", shape);
  return b.broadcast(scalar, shape);
}

Value tile(Builder& b, Value x, const Shape& repeats) {
  if (std::ssize(repeats) != x.rank())
    fail("there are {} repeats for rank {}", repeats.size(), x.rank());
  require_non_negative(b, "repeats", repeats);
  // Each axis that repeats gets a new one in front, along which it is broadcast.
  Shape single;
  Shape repeated;
  Shape result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      single.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    single.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    result.push_back(repeats[axis] * x.dim(axis));
  }
  return b.reshape(b.broadcast(b.reshape(x, single), repeated), result);
}

}  // namespace kiln
