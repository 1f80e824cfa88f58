#include <algorithm>

#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// No axes stand for all of them, unless `noop_with_empty_axes` is set.
Axes reduced_axes(const Node& node, Builder& b) {
  const int rank = node.input(0).rank();
  const Sizes listed = node.known(b, "axes", 1, Sizes());
  if (listed.empty() && !node.flag("noop_with_empty_axes")) return all_axes(rank);
  Axes axes;
  for (const int64_t axis : listed) axes.push_back(resolve_axis(axis, rank));
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Value keep_or_drop(const Node& node, const Expr& reduced, const Axes& axes) {
  if (node.flag("keepdims", true)) return reduced;
  return squeeze(reduced.builder(), reduced, axes);
}

template <Expr (*formula)(const Expr&, const Axes&)>
Value reduce(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const Axes axes = reduced_axes(node, b);
  return keep_or_drop(node, formula(widened(x), axes).cast(x.dtype()), axes);
}

template <Reduction reduction>
Expr plain(const Expr& x, const Axes& axes) {
  return x.reduce(reduction, axes);
}

Expr l1(const Expr& x, const Axes& axes) { return sum(abs(x), axes); }
Expr sum_square(const Expr& x, const Axes& axes) { return sum(x * x, axes); }
Expr log_sum(const Expr& x, const Axes& axes) { return log(sum(as_real(x), axes)); }

template <Reduction extreme>
Value arg(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const int axis = node.axis("axis", 0);
  Shape rows = x.shape();
  rows[axis] = 1;
  b.require(either(at_least(x.dim(axis), 1), equal(element_count(rows), 0)), "axis {} is empty",
            {axis});
  const Tie tie = node.flag("select_last_index") ? Tie::Last : Tie::First;
  return keep_or_drop(node, position_of(extreme, x, axis, tie), {axis});
}

// Before opset 13, these see their input as a matrix cut at `axis`.
template <Expr (*formula)(const Expr&, const Axes&)>
Value over_rows(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  if (node.opset() >= 13) return formula(x, {node.axis("axis", -1)});
  return formula(x, axis_range(node.axis("axis", 1), x.rank()));
}

Value hardmax(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  if (node.opset() >= 13) return mark_first_maximum(x, node.axis("axis", -1));
  const Expr matrix(b, flatten(b, x, node.axis("axis", 1)));
  return mark_first_maximum(matrix, 1).reshape(x.shape());
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", 1, arg<Reduction::Max>},
      {"ArgMin", 1, arg<Reduction::Min>},
      {"Hardmax", 1, hardmax},
      {"LogSoftmax", 1, over_rows<log_softmax>},
      {"ReduceL1", 1, reduce<l1>},
      {"ReduceL2", 1, reduce<euclidean_norm>},
      {"ReduceLogSum", 1, reduce<log_sum>},
      {"ReduceLogSumExp", 1, reduce<log_sum_exp>},
      {"ReduceMax", 1, reduce<plain<Reduction::Max>>},
      {"ReduceMean", 1, reduce<mean>},
      {"ReduceMin", 1, reduce<plain<Reduction::Min>>},
      {"ReduceProd", 1, reduce<plain<Reduction::Product>>},
      {"ReduceSum", 1, reduce<sum>},
      {"ReduceSumSquare", 1, reduce<sum_square>},
      {"Softmax", 1, over_rows<softmax>},
  };
}

}  // namespace kiln::onnx
