#include "passes/split_depth.h"

#include "ops/constant.h"
#include "ops/matmul.h"
#include "passes/rewrite.h"

namespace kiln {
namespace {

constexpr int64_t kMaxResult = int64_t{128} * 128;
constexpr int64_t kMinDepth = 1 << 15;
constexpr int64_t kPart = 1 << 10;

// The first `parts` whole parts of `axis`, as two axes.
Value cut(Builder& b, Value x, int axis, int64_t parts) {
  Shape shape = x.shape();
  shape[axis] = kPart;
  shape.insert(shape.begin() + axis, parts);
  return b.reshape(b.slice(x, axis, 0, parts * kPart), shape);
}

Value split(Node& node, Builder& b) {
  if (!node.as<MatMul>() || constant_of(node.input(1)) != nullptr) return {};
  const Value left = node.input(0);
  const Value right = node.input(1);
  const Shape& shape = node.output().shape();
  const int last = left.rank() - 1;
  const Dim& depth = left.dim(last);
  if (!depth.is_constant() || depth != right.dim(last - 1) || depth.constant() < kMinDepth)
    return {};
  if (left.dtype() != DType::F32 || element_count(shape).upper() > kMaxResult) return {};

  const int64_t parts = depth.constant() / kPart;
  Axes parts_first = all_axes(last + 2);
  std::swap(parts_first[last - 1], parts_first[last]);
  const Value products = b.add(MatMul{}, {b.transpose(cut(b, left, last, parts), parts_first),
                                          cut(b, right, last - 1, parts)});
  const Value total = b.reshape(b.reduce(Reduction::Sum, products, {last - 1}), shape);
  const int64_t rest = depth.constant() % kPart;
  if (rest == 0) return total;
  const Value more = b.add(MatMul{}, {b.slice(left, last, parts * kPart, rest),
                                      b.slice(right, last - 1, parts * kPart, rest)});
  return b.add(Pointwise{Fn::Add}, {total, more});
}

}  // namespace

void split_depth(Graph& graph) { apply_rules(graph, {split}); }

}  // namespace kiln
