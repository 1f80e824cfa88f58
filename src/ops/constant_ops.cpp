#include "ops/constant_ops.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/format.h"
#include "ir/deferred.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/quantize.h"
#include "ops/rules.h"

namespace kiln {
namespace {

// A chain of ops on such a tensor would otherwise hold all of its intermediate results.
constexpr int64_t kLargeBytes = 1 << 20;
// A part of a transposed matrix is read in runs of at least so many elements.
constexpr int64_t kMinTransposedRows = 256;

bool is_elementwise(const Op& op) {
  return op.as<Pointwise>() || op.as<Cast>() || op.as<Bitcast>() || op.as<Quantize>() ||
         op.as<Dequantize>();
}

bool cannot_fail(const Op& op) {
  return is_elementwise(op) || op.as<Transpose>() || op.as<Slice>() || op.as<Concat>() ||
         op.as<Pad>();
}

std::string spell(const Op& op) { return format("{} {}", op.name(), op.attributes()); }

// It reads only the range that it takes of the first axis that it narrows.
Tensor slice_of(Slice slice, const Tensor& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t count = slice.shape[axis].constant();
    if (slice.step[axis] != 1 || count == x.sizes()[axis]) continue;
    const int64_t start = std::exchange(slice.start[axis], 0).constant();
    return evaluated(slice, {read_part(x, {axis, start, count})});
  }
  return evaluated(slice, {read_all(x)});
}

// Of tensors that lie one after another along the part's axis.
Tensors overlaps(const Tensors& inputs, const Part& part) {
  Tensors pieces;
  int64_t start = part.start;
  for (const Tensor& x : inputs) {
    const int64_t size = x.sizes()[part.axis];
    const int64_t first = std::max<int64_t>(start, 0);
    const int64_t end = std::min(start + part.count, size);
    if (first < end) pieces.push_back(read_part(x, {part.axis, first, end - first}));
    start -= size;
  }
  return pieces;
}

Tensor part_of(const Op& op, Tensors inputs, const Part& part) {
  const auto* concat = op.as<Concat>();
  if (concat != nullptr && concat->axis == part.axis) return evaluated(op, overlaps(inputs, part));
  if (const auto* slice = op.as<Slice>()) return slice_of(*slice, inputs[0]);
  for (Tensor& x : inputs) {
    if (const auto* transpose = op.as<Transpose>()) {
      x = read_part(x, {transpose->permutation[part.axis], part.start, part.count});
    } else {
      x = (concat != nullptr || is_elementwise(op)) && x.sizes()[part.axis] != 1
              ? read_part(x, part)
              : read_all(x);
    }
  }
  return evaluated(op, inputs);
}

Recipe recipe_for(const Op& op, const Tensors& inputs) {
  Recipe recipe{spell(op), inputs, [op, inputs](const Part& part, Tensor& out) {
                  std::memcpy(out.mutable_data(), part_of(op, inputs, part).data(),
                              out.byte_count());
                }};
  recipe.only_reorders = op.as<Transpose>() != nullptr;
  if (recipe.only_reorders) recipe.min_rows = kMinTransposedRows;
  if (recipe.only_reorders || is_elementwise(op) || op.as<Concat>())
    recipe.parts = Recipe::Parts::Any;
  return recipe;
}

}  // namespace

Tensor evaluated(const Op& op, const Tensors& inputs) {
  Bindings none;
  return evaluate(op, inputs, op.infer(types_of(inputs)), none)[0];
}

Tensor folded(const Op& op, const Tensors& inputs) {
  const auto is_weight = [](const Tensor& x) {
    return x.is_deferred() || x.byte_count() >= kLargeBytes;
  };
  if (std::ranges::none_of(inputs, is_weight)) return evaluated(op, inputs);
  const Type result = op.infer(types_of(inputs))[0];
  Sizes sizes = to_sizes(result.shape);
  if (element_count(sizes) * size_of(result.dtype) >= kMinDeferredBytes && cannot_fail(op) &&
      can_defer(inputs)) {
    return deferred(result.dtype, std::move(sizes), recipe_for(op, inputs));
  }
  const auto* slice = op.as<Slice>();
  return remembered(spell(op), inputs, [&] {
    return slice != nullptr ? slice_of(*slice, inputs[0]) : evaluated(op, inputs);
  });
}

std::optional<Tensor> uniform_element(const Tensor& tensor) {
  if (tensor.count() == 0) return std::nullopt;
  const Tensor found = remembered("uniform element", {tensor}, [&] {
    const int64_t width = size_of(tensor.dtype());
    std::optional<Tensor> first;
    const bool is_uniform = all_pieces(tensor, [&](const Tensor& piece) {
      if (!first) first = Tensor(piece.dtype(), {}, piece.data(), nullptr).clone();
      // Each element equals the next one.
      return std::memcmp(first->data(), piece.data(), width) == 0 &&
             std::memcmp(piece.data(), piece.data() + width, piece.byte_count() - width) == 0;
    });
    return is_uniform && first ? *first : Tensor(tensor.dtype(), {0});
  });
  return found.count() == 1 ? std::optional(found) : std::nullopt;
}

}  // namespace kiln
