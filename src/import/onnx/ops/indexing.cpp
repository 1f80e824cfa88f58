#include "compose/indexing.h"

#include "compose/math.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"
#include "ops/indexing.h"
#include "ops/rules.h"
#include "ops/scan.h"
#include "ops/strings.h"

namespace kiln::onnx {
namespace {

Value gather(const Node& node, Builder& b) {
  return take(b, node.input(0), node.input(1), node.axis("axis", 0));
}

Value gather_elements(const Node& node, Builder& b) {
  return take_along(b, node.input(0), node.input(1), node.axis("axis", 0));
}

Value gather_nd(const Node& node, Builder& b) {
  return kiln::gather_nd(b, node.input(0), node.input(1), node.axis("batch_dims", 0));
}

// One node's scatter, at its own indices.
using Scatterer = std::function<Value(Value data, Value updates, std::optional<Reduction>)>;

// The old element counts as one of the terms, and integers round down.
Value scatter_mean(const Expr& data, const Expr& updates, const Scatterer& scatter) {
  if (data.dtype() == DType::Bool) fail("a mean takes numbers, not bool");
  Builder& b = data.builder();
  const DType wide = is_float(data.dtype())    ? DType::F64
                     : is_signed(data.dtype()) ? DType::I64
                                               : DType::U64;
  const auto sum_of = [&](Expr (*term)(const Expr&)) {
    return Expr(b, scatter(term(data.cast(wide)), term(updates.cast(wide)), Reduction::Sum));
  };
  const Expr count = sum_of(
      [](const Expr& x) { return Expr(x.builder(), fill(x.builder(), x.like(1), x.shape())); });
  if (is_float(wide)) return (sum_of([](const Expr& x) { return x; }) / count).cast(data.dtype());

  // Long division of two digits, each of which has a sum that cannot overflow.
  constexpr double kBase = 0x1p32;
  const Expr high = sum_of([](const Expr& x) { return Expr::apply(Fn::ShiftRight, {x, 32}); });
  const Expr low = sum_of([](const Expr& x) { return x & (kBase - 1); });
  const Expr carry = floor_mod(high, count);
  return ((high - carry) / count * kBase + (carry * kBase + low) / count).cast(data.dtype());
}

Value scatter_with_reduction(const Node& node, Builder& b, const Scatterer& scatter) {
  const auto reduction =
      node.choice<std::optional<Reduction>>("reduction", {{"none", std::nullopt},
                                                          {"add", Reduction::Sum},
                                                          {"mul", Reduction::Product},
                                                          {"min", Reduction::Min},
                                                          {"max", Reduction::Max},
                                                          {"mean", Reduction::Sum}});
  if (node.text("reduction", "") != "mean") return scatter(node.input(0), node.input(2), reduction);
  expect_same_dtype("scatter", node.input(0).type(), node.input(2).type());
  return scatter_mean({b, node.input(0)}, {b, node.input(2)}, scatter);
}

Value scatter_elements(const Node& node, Builder& b) {
  return scatter_with_reduction(node, b, [&](Value data, Value updates, auto reduction) {
    return scatter_along(b, data, node.input(1), updates, node.axis("axis", 0), reduction);
  });
}

Value scatter_nd(const Node& node, Builder& b) {
  return scatter_with_reduction(node, b, [&](Value data, Value updates, auto reduction) {
    return kiln::scatter_nd(b, data, node.input(1), updates, reduction);
  });
}

// Writes a stretch of each sample's cache, starting where input 2 says.
Value tensor_scatter(const Node& node, Builder& b) {
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int axis = node.axis("axis", -2);
  if (axis == 0) fail("the axis must not be 0, which is that of the batch");
  Shape shape = cache.shape();
  if (update.rank() == cache.rank()) shape[axis] = update.dim(axis);
  require_shape(b, "the update", update, shape);
  b.require(at_most(shape[axis], cache.dim(axis)), "{} entries do not fit in a cache of {}",
            {shape[axis], cache.dim(axis)});

  Expr index = positions(b, shape[axis], axis, cache.rank());
  if (node.has_input(2)) {
    require_shape(b, "write_indices", node.input(2), {shape[0]});
    index = index + place_at(b, node.input(2), 0, cache.rank());
  }
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    index = floor_mod(index, cache.dim(axis));
  }
  return b.add(Scatter{{axis}}, {cache, update, index});
}

Value reverse_sequence(const Node& node, Builder& b) {
  return reverse_prefixes(b, node.input(0), node.input(1), node.axis("batch_axis", 1),
                          node.axis("time_axis", 0));
}

template <Reduction reduction>
Value cumulative(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int64_t axis = b.known(only_element_of(b, node.input(1)));
  return cumulate(b, reduction, x, resolve_axis(axis, x.rank()),
                  {.exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")});
}

Value log_cum_sum_exp(const Node& node, Builder& b) {
  return b.add(Scan{Reduction::Sum, node.axis("axis", 0), /*of_logarithms=*/true}, {node.input(0)});
}

// Any order will do when `sorted` is 0, and so does the sorted one.
Values top_k(const Node& node, Builder& b) {
  const Dim k = node.opset() < 10 ? Dim(node.integer("k")) : only_element_of(b, node.input(1));
  const Chosen top =
      kiln::top_k(b, node.input(0), node.axis("axis", -1), k, node.flag("largest", true));
  return {top.values, top.positions};
}

Value non_zero(const Node& node, Builder& b) {
  return b.transpose(kiln::non_zero(b, node.input(0)), {1, 0});
}

// Without an axis, Compress and Unique see their input as a vector.
std::pair<Value, int> along_axis_or_flat(const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (node.has("axis")) return {x, node.axis("axis")};
  return {as_vector(b, x), 0};
}

Value compress(const Node& node, Builder& b) {
  const auto [x, axis] = along_axis_or_flat(node, b);
  return kiln::compress(b, x, node.input(1), axis);
}

Values unique_numbers(const Node& node, Builder& b) {
  const auto [x, axis] = along_axis_or_flat(node, b);
  const Distinct distinct = kiln::unique(b, x, axis, node.flag("sorted", true));
  return {distinct.values, distinct.first_positions, distinct.inverse, distinct.counts};
}

// Strings compare as their ranks do.
Items unique(const Node& node, Builder& b) {
  if (!node.item(0).is_strings()) return to_items(unique_numbers(node, b));
  const Strings x = node.strings(0);
  Items results =
      to_items(unique_numbers(node.with_inputs({b.add(RankStrings{}, {x.spans, x.pool})}), b));
  const auto [spans, axis] = along_axis_or_flat(node.with_inputs({x.spans}), b);
  results[0] = x.with_spans(take(b, spans, results[1].tensor(), axis));
  return results;
}

// A box with a negative size is empty.
Value corners_from_centres(Builder& b, Value boxes) {
  const Values parts = split(b, boxes, resolve_axis(-1, boxes.rank()), {2, 2});
  const Expr half = max(Expr(b, parts[1]) / 2, 0);
  return b.concat({parts[0] - half, parts[0] + half}, boxes.rank() - 1);
}

Value non_max_suppression(const Node& node, Builder& b) {
  // An empty tensor counts as left out.
  const auto input_or = [&](size_t index, Value otherwise) {
    const bool given = node.has_input(index) && element_count(node.input(index).shape()) != 0;
    return given ? node.input(index) : otherwise;
  };
  const Value boxes = node.input(0);
  const Dim most = only_element_of(b, input_or(2, b.from_dim(0)));
  return kiln::non_max_suppression(
      b, node.flag("center_point_box") ? corners_from_centres(b, boxes) : boxes, node.input(1),
      most, input_or(3, b.scalar(DType::F32, 0)), input_or(4, {}));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Compress", 9, compress},
      {"CumProd", 26, cumulative<Reduction::Product>},
      {"CumSum", 11, cumulative<Reduction::Sum>},
      {"Gather", 1, gather},
      {"GatherElements", 11, gather_elements},
      {"GatherND", 11, gather_nd},
      {"LogCumSumExp", 29, log_cum_sum_exp},
      {"NonMaxSuppression", 10, non_max_suppression},
      {"NonZero", 9, non_zero},
      {"ReverseSequence", 10, reverse_sequence},
      {"Scatter", 9, scatter_elements},
      {"ScatterElements", 11, scatter_elements},
      {"ScatterND", 11, scatter_nd},
      {"TensorScatter", 24, tensor_scatter},
      {"TopK", 1, top_k},
      {"Unique", 11, unique},
  };
}

}  // namespace kiln::onnx
