// Operators that read or change a shape, or make a tensor from one.
#include <algorithm>

#include "compose/indexing.h"
#include "compose/masks.h"
#include "compose/shapes.h"
#include "import/tf/lower.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

Values shapes(const Node& node, Builder& b) {
  Values results;
  for (const Value x : node.inputs()) {
    results.push_back(b.from_dims(x.shape(), node.dtype("out_type", DType::I32)));
  }
  return results;
}

Value size(const Node& node, Builder& b) {
  return b.from_dim(element_count(node.input(0).shape()), node.dtype("out_type", DType::I32));
}

Value rank(const Node& node, Builder& b) { return b.from_dim(node.input(0).rank(), DType::I32); }

Value broadcast_args(const Node& node, Builder& b) {
  const Shape first = node.dims(b, 0);
  const Value stand_in = fill(b, b.scalar(DType::Bool, 0), first);
  const Value result = expand(b, stand_in, node.dims(b, 1));
  return b.from_dims(result.shape(), node.input(0).dtype());
}

// Where each part of a concatenation starts, given their shapes.
Values concat_offset(const Node& node, Builder& b) {
  Shape offset(node.dims(b, 1).size(), 0);
  const int axis = node.known_axis(b, 0, static_cast<int>(offset.size()));
  Values offsets;
  for (size_t i = 1; i < node.input_count(); ++i) {
    require_shape(b, "a part's shape", node.input(i), {std::ssize(offset)});
    offsets.push_back(b.from_dims(offset, node.input(i).dtype()));
    offset[axis] += node.dims(b, i)[axis];
  }
  return offsets;
}

Dim product_of_positive(const Shape& sizes) {
  Dim product = 1;
  for (const Dim& size : sizes) product *= max(size, 1);
  return product;
}

// Beside a size of 0, a -1 is worked out as if neither shape had its empty axes.
Value reshape(const Node& node, Builder& b) {
  const Value x = node.input(0);
  Shape sizes = node.dims(b, 1);
  const auto is_zero = [&](const Dim& size) {
    return size.from_inputs() && b.decide(equal(size, 0), false);
  };
  const auto wild = std::find(sizes.begin(), sizes.end(), Dim(-1));
  if (wild != sizes.end() && std::any_of(sizes.begin(), sizes.end(), is_zero)) {
    *wild = floor_div(product_of_positive(x.shape()), product_of_positive(sizes));
  }
  return reshape_inferring(b, x, sizes);
}

Value expand_dims(const Node& node, Builder& b) {
  const Value x = node.input(0);
  return unsqueeze(b, x, {node.known_axis(b, 1, x.rank() + 1)});
}

Items squeeze(const Node& node, Builder& b) {
  const Value x = node.input(0);
  Axes axes;
  for (const int64_t axis : node.integers("squeeze_dims", Sizes())) {
    axes.push_back(resolve_axis(axis, x.rank()));
  }
  return {axes.empty() ? Item(squeeze_all(b, x, node.scope().freedom()))
                       : kiln::squeeze(b, x, axes)};
}

Value fill(const Node& node, Builder& b) {
  return kiln::fill(b, as_scalar(b, node.input(1)), node.dims(b, 0));
}

template <int number>
Value fill_like(const Node& node, Builder& b) {
  const Value x = node.input(0);
  return kiln::fill(b, b.scalar(x.dtype(), number), x.shape());
}

Value empty(const Node& node, Builder& b) {
  return kiln::fill(b, b.scalar(node.dtype("dtype"), 0), node.dims(b, 0));
}

Value range(const Node& node, Builder& b) {
  const Value start = as_scalar(b, node.input(0));
  const Value limit = as_scalar(b, node.input(1));
  return kiln::range(b, start, limit, as_scalar(b, node.input(2)), start.dtype());
}

// The ends are exact, and a single number is the start.
Value lin_space(const Node& node, Builder& b) {
  const Expr start = widened({b, as_scalar(b, node.input(0))});
  const Expr stop = widened({b, as_scalar(b, node.input(1))});
  const Dim count = node.dim(b, 2);
  b.require(at_least(count, 1), "num is {}, but must be at least 1", {count});
  const Dim steps = max(count - 1, 1);
  const Expr i = positions(b, count, 0, 1);
  const Expr spaced = start + (stop - start) / steps * i.cast(start.dtype());
  return select(equal(i, steps), stop, spaced).cast(node.input(0).dtype());
}

Value one_hot(const Node& node, Builder& b) {
  const Expr indices = Expr(b, node.input(0)).cast(DType::I64);
  const int axis = resolve_axis(node.integer("axis", -1), indices.rank() + 1);
  const Expr hot = kiln::one_hot(indices, node.dim(b, 1), axis);
  const Value on = as_scalar(b, node.input(2));
  return select(hot, on, as_scalar(b, node.input(3)));
}

}  // namespace

Operators shape_operators() {
  return {
      {"BroadcastArgs", broadcast_args},
      {"ConcatOffset", concat_offset},
      {"Empty", empty},
      {"ExpandDims", expand_dims},
      {"Fill", fill},
      {"LinSpace", lin_space},
      {"OneHot", one_hot},
      {"OnesLike", fill_like<1>},
      {"Range", range},
      {"Rank", rank},
      {"Reshape", reshape},
      {"Shape", shapes},
      {"ShapeN", shapes},
      {"Size", size},
      {"Squeeze", squeeze},
      {"ZerosLike", fill_like<0>},
  };
}

}  // namespace kiln::tf
