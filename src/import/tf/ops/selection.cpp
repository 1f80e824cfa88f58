// Operators that choose elements by their values.
#include "compose/selection.h"

#include <algorithm>

#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

Value where(const Node& node, Builder& b) { return non_zero(b, node.input(0)); }

Value input_of_rank(const Node& node, size_t index, int rank) {
  const Value x = node.input(index);
  if (x.rank() != rank) fail("input {} has rank {}, but must have {}", index, x.rank(), rank);
  return x;
}

// The second version has a list of at most one axis. Without an axis the input is a vector.
template <bool with_counts>
Values unique(const Node& node, Builder& b) {
  const bool has_axis = node.input_count() > 1 && element_count(node.input(1).shape()) != 0;
  const Value x = has_axis ? node.input(0) : input_of_rank(node, 0, 1);
  const int axis = has_axis ? node.known_axis(b, 1, x.rank()) : 0;
  const Distinct distinct = kiln::unique(b, x, axis, /*sorted=*/false, /*equal_nan=*/false);
  const DType index_type = node.dtype("out_idx", DType::I32);
  Values results = {distinct.values, b.cast(distinct.inverse, index_type)};
  if (with_counts) results.push_back(b.cast(distinct.counts, index_type));
  return results;
}

Values list_diff(const Node& node, Builder& b) {
  const Value x = input_of_rank(node, 0, 1);
  const Expr matches = equal(Expr(b, unsqueeze(b, x, {1})), input_of_rank(node, 1, 1));
  const Value kept = as_vector(b, non_zero(b, as_vector(b, !matches.reduce(Reduction::Max, {1}))));
  return {take(b, x, kept, 0), b.cast(kept, node.dtype("out_idx", DType::I32))};
}

// It is an attribute of an operator's first version, and input `index` of the second.
Dim k_of(const Node& node, Builder& b, size_t index) {
  return node.input_count() > index ? node.dim(b, index) : node.integer("k");
}

Values top_k(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Chosen top = kiln::top_k(b, x, resolve_axis(-1, x.rank()), k_of(node, b, 1), true,
                                 node.flag("sorted", true));
  return {top.values, b.cast(top.positions, node.dtype("index_type", DType::I32))};
}

Value nth_element(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = resolve_axis(-1, x.rank());
  const Dim n = node.dim(b, 1);
  b.require(at_least(min(n, x.dim(axis) - 1 - n), 0), "n is {}, but the last axis has size {}",
            {n, x.dim(axis)});
  const Value first = kiln::top_k(b, x, axis, n + 1, node.flag("reverse")).values;
  return squeeze(b, b.slice(first, axis, n, 1), {axis});
}

// Ties count as in. The answer is no for an unknown class, and where any score is not finite.
Value in_top_k(const Node& node, Builder& b) {
  const Expr scores(b, input_of_rank(node, 0, 2));
  require_shape(b, "the list of targets", node.input(1), {scores.dim(0)});
  const Expr target(b, unsqueeze(b, node.input(1), {1}));
  const Expr exists = (target >= 0) & (target < scores.dim(1));
  const Value own = take_along(b, scores, select(exists, target, 0), 1);
  const Expr better = (scores > own).cast(DType::I64).reduce(Reduction::Sum, {1});
  const Expr finite = is_finite(scores).reduce(Reduction::Min, {1});
  return squeeze(b, exists & finite & (better < k_of(node, b, 2)), {1});
}

template <bool after_equals>
Value bound(const Node& node, Builder& b) {
  const Value sorted = input_of_rank(node, 0, 2);
  const Value values = input_of_rank(node, 1, 2);
  require_shape(b, "the tensor of values", values, {sorted.dim(0), values.dim(1)});
  return b.cast(search_sorted(b, sorted, values, after_equals), node.dtype("out_type", DType::I32));
}

Value bucketize(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const DType real = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const std::vector<double> boundaries = node.list("boundaries").reals;
  if (!std::is_sorted(boundaries.begin(), boundaries.end())) fail("the boundaries must be sorted");
  const Value sorted =
      b.constant(Tensor::from_doubles(real, {1, std::ssize(boundaries)}, boundaries));
  const Value buckets = search_sorted(b, sorted, flatten(b, b.cast(x, real), 0), true);
  return b.reshape(b.cast(buckets, DType::I32), x.shape());
}

}  // namespace

Operators selection_operators() {
  return {
      {"Bucketize", bucketize},
      {"InTopK", in_top_k},
      {"InTopKV2", in_top_k},
      {"ListDiff", list_diff},
      {"LowerBound", bound<false>},
      {"NthElement", nth_element},
      {"TopK", top_k},
      {"TopKV2", top_k},
      {"Unique", unique<false>},
      {"UniqueV2", unique<false>},
      {"UniqueWithCounts", unique<true>},
      {"UniqueWithCountsV2", unique<true>},
      {"UpperBound", bound<true>},
      {"Where", where},
  };
}

}  // namespace kiln::tf
