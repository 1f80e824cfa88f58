// Sparse tensors, which a graph passes as three dense ones: positions, values and a shape.
#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// One value may serve all positions, and those of a vector need no axis for their coordinate.
Items sparse_to_dense(const Node& node, Builder& b) {
  Value indices = node.input(0);
  if (indices.rank() < 2) indices = unsqueeze(b, as_vector(b, indices), {1});
  const Value dense = fill(b, as_scalar(b, node.input(3)), node.dims(b, 1));
  require_shape(b, "the tensor of indices", indices, {indices.dim(0), dense.rank()});
  const Value values = b.broadcast(node.input(2), {indices.dim(0)});
  return import_as("TensorScatterUpdate", node.with_inputs({dense, indices, values}), b);
}

// The best class at each step of [steps, batch, classes], without blanks, as a sparse
// [batch, longest result]. The last output is the negated sum of their logits.
Values ctc_greedy_decoder(const Node& node, Builder& b) {
  if (node.input(0).rank() != 3) {
    fail("the logits must be [steps, batch, classes], but have shape {}",
         to_string(node.input(0).shape()));
  }
  const Expr logits(b, b.transpose(node.input(0), {1, 0, 2}));
  const Dim batch = logits.dim(0);
  const Dim steps = logits.dim(1);
  const int64_t given = node.integer("blank_index", -1);
  const Dim blank = given < 0 ? logits.dim(2) + given : given;
  b.require(at_least(min(blank, logits.dim(2) - 1 - blank), 0),
            "blank_index is {}, but there are {} classes", {given, logits.dim(2)});
  require_shape(b, "sequence_length", node.input(1), {batch});
  const Expr lengths = Expr(b, unsqueeze(b, node.input(1), {1})).cast(DType::I64);
  require_all(lengths <= steps, "a sequence is longer than the logits");

  const Expr is_used = positions(b, steps, 1, 2) < lengths;
  const Expr best = position_of(Reduction::Max, logits, 2, Tie::First).reshape({batch, steps});
  Expr is_kept = is_used & !equal(best, blank);
  if (node.flag("merge_repeated")) {
    const Value previous = b.slice(b.pad(best, {0, 1}, {0, 0}, best.like(-1)), 1, 0, steps);
    is_kept = is_kept & !equal(best, previous);
  }
  const Expr ones = is_kept.cast(DType::I64);
  const Value places = cumulate(b, Reduction::Sum, ones, 1, {.exclusive = true});
  const Value kept = non_zero(b, is_kept);
  const Value indices =
      b.concat({b.slice(kept, 1, 0, 1), unsqueeze(b, gather_nd(b, places, kept), {1})}, 1);
  const Expr longest = max(sum(ones, {1}).reduce(Reduction::Max, {0}), 0).reshape({1});
  const Expr scores = logits.reduce(Reduction::Max, {2}).reshape({batch, steps});
  return {indices, gather_nd(b, best, kept), b.concat({b.from_dims({batch}), longest}, 0),
          sum(select(is_used, -scores, 0), {1})};
}

}  // namespace

Operators sparse_operators() {
  return {
      {"CTCGreedyDecoder", ctc_greedy_decoder},
      {"SparseToDense", sparse_to_dense},
  };
}

}  // namespace kiln::tf
