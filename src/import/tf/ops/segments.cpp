// Operators that sort the rows of a tensor into numbered groups.
#include <cfloat>

#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// A tensor as a list of rows, each with the i64 number of its group.
struct Rows {
  Expr data;
  Expr ids;
};

// The shape of `data` starts with that of `ids`.
Rows rows_of(Builder& b, Value data, Value ids) {
  require_shape(b, "the tensor of indices", ids, sizes_between(data, 0, ids.rank()));
  const Shape row = sizes_between(data, ids.rank(), data.rank());
  return {Expr(b, data).reshape(joined({element_count(ids.shape())}, row)),
          Expr(b, as_vector(b, ids)).cast(DType::I64)};
}

// One more than the highest id.
Dim group_count(const Expr& ids) {
  require_all(ids >= 0, "the indices must not be negative");
  return max(only_element_of(ids.builder(), max(ids.reduce(Reduction::Max, {0}), -1) + 1), 0);
}

// The same, for ids that must not fall.
Dim segment_count(const Expr& ids) {
  Builder& b = ids.builder();
  const Dim pairs = max(ids.dim(0) - 1, 0);
  const Expr next(b, b.slice(ids, 0, ids.dim(0) - pairs, pairs));
  const Dim count = group_count(ids);
  require_all(next >= b.slice(ids, 0, 0, pairs), "the segment ids must be sorted");
  return count;
}

// `count` rows of the scalar `start`, into which the rows go by their ids.
Expr collect(const Rows& rows, const Dim& count, Value start, std::optional<Reduction> reduction) {
  Builder& b = rows.data.builder();
  Shape shape = rows.data.shape();
  shape[0] = count;
  const Value blank = fill(b, start, shape);
  return {b, scatter_nd(b, blank, unsqueeze(b, rows.ids, {1}), rows.data, reduction)};
}

Expr per_row(const Expr& vector, const Rows& rows) {
  return {vector.builder(), place_at(vector.builder(), vector, 0, rows.data.rank())};
}

// Rows with a negative id are dropped: they add nothing to group 0, which exists for that purpose.
Expr reduce_groups(const Rows& rows, const Dim& count, Reduction reduction) {
  Builder& b = rows.data.builder();
  b.require(at_least(count, 0), "the number of segments is {}, but must not be negative", {count});
  const Value nothing = b.constant(identity_of(reduction, rows.data.dtype()));
  const Rows kept{select(per_row(rows.ids < 0, rows), nothing, rows.data), max(rows.ids, 0)};
  return {b, b.slice(collect(kept, max(count, 1), nothing, reduction), 0, 0, count)};
}

Expr group_sizes(const Expr& ids, const Dim& count) {
  Builder& b = ids.builder();
  return reduce_groups({{b, fill(b, ids.like(1), ids.shape())}, ids}, count, Reduction::Sum);
}

double largest_finite(DType dtype) {
  if (dtype == DType::F16) return f16_to_f32(0x7bff);
  if (dtype == DType::BF16) return bf16_to_f32(0x7f7f);
  return dtype == DType::F32 ? FLT_MAX : DBL_MAX;
}

// A Min or Max starts from the last finite number, and not from infinity.
template <Reduction reduction>
Value unsorted_segments(const Node& node, Builder& b) {
  const Rows rows = rows_of(b, node.input(0), node.input(1));
  const Dim count = node.dim(b, 2);
  const Expr result = reduce_groups(rows, count, reduction);
  // The scatter rejects an id that is too high, unless that is the 0 of the spare group.
  if (!always(at_least(count, 1))) require_all(rows.ids < count, "a segment id is out of range");
  if (!is_float(result.dtype())) return result;
  if (reduction == Reduction::Max) return max(result, -largest_finite(result.dtype()));
  if (reduction == Reduction::Min) return min(result, largest_finite(result.dtype()));
  return result;
}

// The Min or Max of an empty segment is 0.
template <Reduction reduction>
Value segments(const Node& node, Builder& b) {
  const Rows rows = rows_of(b, node.input(0), node.input(1));
  const Dim count = segment_count(rows.ids);
  const Expr result = reduce_groups(rows, count, reduction);
  if (reduction == Reduction::Sum || reduction == Reduction::Product) return result;
  return select(per_row(group_sizes(rows.ids, count) > 0, rows), result, 0);
}

Value segment_mean(const Node& node, Builder& b) {
  const Rows rows = rows_of(b, widened({b, node.input(0)}), node.input(1));
  const Dim count = segment_count(rows.ids);
  const Expr sizes = per_row(max(group_sizes(rows.ids, count), 1), rows).cast(rows.data.dtype());
  return (reduce_groups(rows, count, Reduction::Sum) / sizes).cast(node.input(0).dtype());
}

// Empty weights stand for ones, and a value beyond the last bin is not counted. If `by_row`, each
// row of a matrix has its own bins.
template <bool by_row>
Value bincount(const Node& node, Builder& b) {
  const Expr values = Expr(b, node.input(0)).cast(DType::I64);
  const Dim bins = node.dim(b, 1);
  const bool is_binary = node.flag("binary_output");
  Value weights = node.input(2);
  if (is_binary || b.decide(equal(element_count(weights.shape()), 0), false)) {
    weights = fill(b, b.scalar(weights.dtype(), 1), values.shape());
  }
  require_all(values >= 0, "the values to count must not be negative");
  Shape shape = {bins};
  Expr ids = values;
  if (by_row && values.rank() == 2) {
    shape = {values.dim(0), bins};
    ids = positions(b, values.dim(0), 0, 2) * bins + values;
  }
  const Rows rows = rows_of(b, weights, select(values < bins, ids, -1));
  const Expr counts = reduce_groups(rows, element_count(shape), Reduction::Sum).reshape(shape);
  return is_binary ? min(counts, 1) : counts;
}

Values dynamic_partition(const Node& node, Builder& b) {
  const Rows rows = rows_of(b, node.input(0), node.input(1));
  const Dim count = node.output_count("num_partitions", /*most=*/1024);
  require_all((rows.ids >= 0) & (rows.ids < count),
              format("each partition must be at least 0 and less than {}", count.constant()));
  Values parts;
  for (int64_t id = 0; id < count.constant(); ++id) {
    parts.push_back(compress(b, rows.data, equal(rows.ids, Dim(id)), 0));
  }
  return parts;
}

// The inputs are some tensors of indices, and then as many of data.
Value dynamic_stitch(const Node& node, Builder& b) {
  const size_t count = node.input_count() / 2;
  if (count == 0) fail("it needs indices and data");
  Values data;
  Values ids;
  for (size_t i = 0; i < count; ++i) {
    const Rows part = rows_of(b, node.input(count + i), node.input(i));
    data.push_back(part.data);
    ids.push_back(part.ids);
  }
  const Rows rows{{b, b.concat(data, 0)}, {b, b.concat(ids, 0)}};
  return collect(rows, group_count(rows.ids), rows.data.like(0), std::nullopt);
}

}  // namespace

Operators segment_operators() {
  return {
      {"Bincount", bincount<false>},
      {"DenseBincount", bincount<true>},
      {"DynamicPartition", dynamic_partition},
      {"DynamicStitch", dynamic_stitch},
      {"ParallelDynamicStitch", dynamic_stitch},
      {"SegmentMax", segments<Reduction::Max>},
      {"SegmentMean", segment_mean},
      {"SegmentMin", segments<Reduction::Min>},
      {"SegmentProd", segments<Reduction::Product>},
      {"SegmentSum", segments<Reduction::Sum>},
      {"UnsortedSegmentMax", unsorted_segments<Reduction::Max>},
      {"UnsortedSegmentMin", unsorted_segments<Reduction::Min>},
      {"UnsortedSegmentProd", unsorted_segments<Reduction::Product>},
      {"UnsortedSegmentSum", unsorted_segments<Reduction::Sum>},
  };
}

}  // namespace kiln::tf
