#include "passes/expand.h"

#include "ops/indexing.h"
#include "ops/integer_ops.h"
#include "ops/movement.h"
#include "passes/expand_quantized.h"
#include "passes/rewrite.h"
#include "passes/roles.h"

namespace kiln {
namespace {

// Register tiles hold elements of 32 or 64 bits.
Value widen_anchor(Node& node, Builder& b) {
  const DType dtype = node.output().dtype();
  if (!is_anchor(node.op()) || size_of(dtype) >= 4) return {};
  Values inputs;
  for (const Value input : node.inputs()) {
    inputs.push_back(b.cast(input, is_float(dtype) ? DType::F32 : DType::I32));
  }
  return b.cast(b.add(node.op(), inputs), dtype);
}

Value widen_unless_pooling_bytes(Node& node, Builder& b) {
  const auto* pool = node.as<Pool>();
  const bool is_max_pool = pool != nullptr && pool->reduction == Reduction::Max;
  return is_max_pool && is_byte(node.output().dtype()) ? Value() : widen_anchor(node, b);
}

// Column `tap` of a resize's table, laid along `axis`.
Value table_column(Builder& b, Value table, int64_t tap, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = table.dim(0);
  return b.reshape(b.slice(table, 1, tap, 1), shape);
}

// A few taps are written out, and become one pointwise kernel.
Value sum_of_taps(Builder& b, Value x, int axis, Value positions, Value weights) {
  Value sum;
  for (int64_t tap = 0; tap < positions.dim(1).constant(); ++tap) {
    const Value taken = b.add(Gather{{axis}}, {x, table_column(b, positions, tap, axis, x.rank())});
    const Value term =
        b.add(Pointwise{Fn::Mul}, {taken, table_column(b, weights, tap, axis, x.rank())});
    sum = sum ? b.add(Pointwise{Fn::Add}, {sum, term}) : term;
  }
  return sum;
}

// Many taps get an axis of their own, which is reduced.
Value reduction_of_taps(Builder& b, Value x, int axis, Value positions, Value weights) {
  Shape result = x.shape();
  result[axis] = positions.dim(0);
  Shape with_taps = x.shape();
  with_taps.insert(with_taps.begin() + axis + 1, 1);
  Shape table(with_taps.size(), 1);
  table[axis] = positions.dim(0);
  table[axis + 1] = positions.dim(1);
  const Value taken =
      b.add(Gather{{axis}}, {b.add(Reshape{with_taps}, {x}), b.add(Reshape{table}, {positions})});
  const Value terms = b.add(Pointwise{Fn::Mul}, {taken, b.add(Reshape{table}, {weights})});
  return b.add(Reshape{result}, {b.reduce(Reduction::Sum, terms, {axis + 1})});
}

// A resize is gathers, which fuse with each other and with what follows.
Value expand_resize(Node& node, Builder& b) {
  const auto* resize = node.as<Resize>();
  if (resize == nullptr) return {};
  Value x = node.input(0);
  if (!resize->weighted) {
    Values inputs{x};
    for (size_t i = 0; i < resize->axes.size(); ++i) {
      inputs.push_back(table_column(b, node.input(1 + i), 0, resize->axes[i], x.rank()));
    }
    return b.add(Gather{resize->axes}, inputs);
  }
  const auto along = [&](size_t i, auto combine_taps) {
    x = combine_taps(b, x, resize->axes[i], node.input(1 + 2 * i), node.input(2 + 2 * i));
  };
  const auto has_few_taps = [&](size_t i) {
    const Dim& taps = node.input(1 + 2 * i).dim(1);
    return taps.is_constant() && taps.constant() >= 1 && taps.constant() <= 4;
  };
  // Gathers along an inner axis are the slow ones, so they come where the image is smallest: after
  // the axes with many taps, which shrink, and before the others.
  for (size_t i = 0; i < resize->axes.size(); ++i) {
    if (!has_few_taps(i)) along(i, reduction_of_taps);
  }
  for (size_t i = resize->axes.size(); i-- > 0;) {
    if (has_few_taps(i)) along(i, sum_of_taps);
  }
  return x;
}

}  // namespace

void expand_to_kernels(Graph& graph, bool pools_bytes) {
  apply_rules(graph, {pools_bytes ? widen_unless_pooling_bytes : widen_anchor, expand_quantized,
                      expand_resize});
}

}  // namespace kiln
