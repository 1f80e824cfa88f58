// Operators that read or write at positions which other tensors give.
#include "compose/indexing.h"

#include <algorithm>

#include "compose/checks.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"
#include "import/tf/strict_index.h"

namespace kiln::tf {
namespace {

// Strict indices from input `index`, whose last axis holds a position on the leading axes of `x`.
Value strict_positions(const Node& node, Builder& b, size_t index, Value x) {
  node.choice<bool>("bad_indices_policy", {{"", true}, {"DEFAULT", true}, {"ERROR", true}});
  const Value indices = node.input(index);
  if (indices.rank() == 0) fail("the indices must have at least one axis");
  const int64_t depth = b.known(indices.shape().back());
  if (depth > x.rank()) fail("the indices address {} axes, but the data has {}", depth, x.rank());
  const Shape sizes = sizes_between(x, 0, static_cast<int>(depth));
  return strict(b, indices,
                b.from_dims(sizes, indices.dtype() == DType::I32 ? DType::I32 : DType::I64));
}

// The first `batch_rank` axes of the indices are those of `x`.
Value take_batched(Builder& b, Value x, Value indices, int axis, int batch_rank) {
  if (batch_rank < 0 || batch_rank > std::min(axis, indices.rank())) {
    fail("batch_dims is {}, but the axis is {} and the indices have rank {}", batch_rank, axis,
         indices.rank());
  }
  const Shape batch = sizes_between(x, 0, batch_rank);
  const Shape list = sizes_between(indices, batch_rank, indices.rank());
  require_shape(b, "the tensor of indices", indices, joined(batch, list));
  Shape listed = batch;
  listed.resize(x.rank(), 1);
  listed[axis] = element_count(list);
  return b.reshape(
      b.gather(x, {axis}, {b.reshape(indices, listed)}),
      joined(joined(sizes_between(x, 0, axis), list), sizes_between(x, axis + 1, x.rank())));
}

Value gather(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int axis =
      node.input_count() > 2 ? node.known_axis(b, 2, x.rank()) : resolve_axis(0, x.rank());
  const Value indices = strict(b, node.input(1), x.dim(axis));
  int64_t batch_rank = node.integer("batch_dims", 0);
  if (batch_rank < 0) batch_rank += indices.rank();
  if (batch_rank == 0) return take(b, x, indices, axis);
  return take_batched(b, x, indices, axis, static_cast<int>(batch_rank));
}

Value gather_nd(const Node& node, Builder& b) {
  return kiln::gather_nd(b, node.input(0), strict_positions(node, b, 1, node.input(0)));
}

// For a scatter, a vector of indices is a list of positions on the first axis.
Value scatter_into(const Node& node, Builder& b, Value x, size_t index, Value updates,
                   std::optional<Reduction> reduction) {
  if (node.input(index).rank() != 1 || x.rank() == 0) {
    return kiln::scatter_nd(b, x, strict_positions(node, b, index, x), updates, reduction);
  }
  const Value rows = unsqueeze(b, strict(b, node.input(index), x.dim(0)), {1});
  return kiln::scatter_nd(b, x, rows, updates, reduction);
}

Value scatter_nd(const Node& node, Builder& b) {
  const Value updates = node.input(1);
  const Value zeros = fill(b, b.scalar(updates.dtype(), 0), node.dims(b, 2));
  const Reduction sum = updates.dtype() == DType::Bool ? Reduction::Max : Reduction::Sum;
  return scatter_into(node, b, zeros, 0, updates, sum);
}

Value scatter_update(const Node& node, Builder& b) {
  return scatter_into(node, b, node.input(0), 1, node.input(2), std::nullopt);
}

template <Reduction reduction>
Value scatter_combine(const Node& node, Builder& b) {
  return scatter_into(node, b, node.input(0), 1, node.input(2), reduction);
}

Value scatter_sub(const Node& node, Builder& b) {
  return scatter_into(node, b, node.input(0), 1, 0 - Expr(b, node.input(2)), Reduction::Sum);
}

Value invert_permutation(const Node& node, Builder& b) {
  const Value order = node.input(0);
  const Dim count = element_count(order.shape());
  require_shape(b, "the permutation", order, {count});
  const Value places = positions(b, count, 0, 1, order.dtype());
  const Value unset = fill(b, b.scalar(order.dtype(), -1), {count});
  const Expr inverse(b, scatter_along(b, unset, strict(b, order, count), places, 0));
  require_all(inverse >= 0, "the permutation repeats an index");
  return inverse;
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", gather},
      {"GatherNd", gather_nd},
      {"GatherV2", gather},
      {"InvertPermutation", invert_permutation},
      {"ScatterNd", scatter_nd},
      {"TensorScatterAdd", scatter_combine<Reduction::Sum>},
      {"TensorScatterMax", scatter_combine<Reduction::Max>},
      {"TensorScatterMin", scatter_combine<Reduction::Min>},
      {"TensorScatterSub", scatter_sub},
      {"TensorScatterUpdate", scatter_update},
  };
}

}  // namespace kiln::tf
