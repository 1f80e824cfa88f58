#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// A size of -1 takes the rest of the axis.
Value slice(const Node& node, Builder& b) {
  Value x = node.input(0);
  const Shape starts = node.dims(b, 1);
  const Shape sizes = node.dims(b, 2);
  if (std::ssize(starts) != x.rank() || std::ssize(sizes) != x.rank()) {
    fail("there are {} starts and {} sizes for rank {}", starts.size(), sizes.size(), x.rank());
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim rest = x.dim(axis) - starts[axis];
    x = b.slice(x, axis, starts[axis], choose(b, equal(sizes[axis], -1), false, rest, sizes[axis]));
  }
  return x;
}

// One item between the brackets of x[1:7:2, 3, None, ...].
struct Subscript {
  enum class Kind : uint8_t { Range, Index, NewAxis, Ellipsis };

  Kind kind;
  Dim begin;
  Dim end;
  int64_t stride;
};

// Inputs 1 to 3 have an element for each subscript, and each mask has a bit.
std::vector<Subscript> read_subscripts(const Node& node, Builder& b) {
  using enum Subscript::Kind;
  const Shape begins = node.dims(b, 1);
  const Shape ends = node.dims(b, 2);
  const Sizes strides = node.known(b, 3);
  if (ends.size() != begins.size() || strides.size() != begins.size()) {
    fail("begin, end and strides have {}, {} and {} elements, but their numbers must agree",
         begins.size(), ends.size(), strides.size());
  }
  std::vector<Subscript> subscripts;
  for (size_t i = 0; i < begins.size(); ++i) {
    const auto has = [&](std::string_view mask) {
      return i < 64 && (static_cast<uint64_t>(node.integer(mask, 0)) >> i & 1) != 0;
    };
    Subscript subscript{Range, begins[i], ends[i], strides[i]};
    if (has("ellipsis_mask")) {
      subscript.kind = Ellipsis;
    } else if (has("new_axis_mask")) {
      subscript.kind = NewAxis;
    } else if (has("shrink_axis_mask")) {
      subscript.kind = Index;
    } else {
      if (has("begin_mask")) subscript.begin = strides[i] > 0 ? 0 : kMaxSize;
      if (has("end_mask")) subscript.end = strides[i] > 0 ? kMaxSize : -kMaxSize;
    }
    subscripts.push_back(subscript);
  }
  return subscripts;
}

// How many axes no subscript names, and so the ellipsis stands for.
int unnamed_axes(const std::vector<Subscript>& subscripts, int rank) {
  int named = 0;
  int ellipses = 0;
  for (const Subscript& subscript : subscripts) {
    if (subscript.kind == Subscript::Kind::Ellipsis) {
      ++ellipses;
    } else if (subscript.kind != Subscript::Kind::NewAxis) {
      ++named;
    }
  }
  if (ellipses > 1) fail("ellipsis_mask marks {} ellipses, but there may be only one", ellipses);
  if (named > rank) fail("the slice addresses {} axes, but the input has {}", named, rank);
  return rank - named;
}

// An index that a loop counts or the data gives is gathered, which needs no size to be bound.
Value at_index(Builder& b, Value x, int axis, const Dim& index, Value begins, size_t entry) {
  if (!index.from_inputs()) {
    const Value element = b.slice(as_vector(b, begins), 0, static_cast<int64_t>(entry), 1);
    return take(b, x, as_scalar(b, element), axis);
  }
  const Dim& size = x.dim(axis);
  const Dim position = choose(b, at_least(index, 0), true, index, index + size);
  b.require(at_least(min(position, size - 1 - position), 0),
            "index {} is out of range for an axis of size {}", {index, size});
  return squeeze(b, b.slice(x, axis, position, 1), {axis});
}

Value apply_subscripts(const Node& node, Builder& b, Value x) {
  const std::vector<Subscript> subscripts = read_subscripts(node, b);
  const int unnamed = unnamed_axes(subscripts, x.rank());
  int axis = 0;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    const auto& [kind, begin, end, stride] = subscripts[i];
    switch (kind) {
      case Subscript::Kind::Range: x = slice_between(b, x, axis++, begin, end, stride); break;
      case Subscript::Kind::Index:
        if (stride <= 0) fail("a single index must have a positive stride, not {}", stride);
        x = at_index(b, x, axis, begin, node.input(1), i);
        break;
      case Subscript::Kind::NewAxis: x = unsqueeze(b, x, {axis++}); break;
      case Subscript::Kind::Ellipsis: axis += unnamed; break;
    }
  }
  return x;
}

Value strided_slice(const Node& node, Builder& b) {
  return apply_subscripts(node, b, node.input(0));
}

// Slices the numbers of the elements, to learn which of them to overwrite.
Value strided_slice_update(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Value numbers = b.reshape(b.iota(element_count(x.shape())), x.shape());
  const Value targets = apply_subscripts(node, b, numbers);
  const Value updates = as_vector(b, b.broadcast(node.input(4), targets.shape()));
  const Value flat = as_vector(b, x);
  return b.reshape(scatter_along(b, flat, as_vector(b, targets), updates, 0), x.shape());
}

}  // namespace

Operators slice_operators() {
  return {
      {"Slice", slice},
      {"StridedSlice", strided_slice},
      {"TensorStridedSliceUpdate", strided_slice_update},
  };
}

}  // namespace kiln::tf
