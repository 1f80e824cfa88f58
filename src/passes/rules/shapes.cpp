#include "ops/movement.h"
#include "passes/rules/match.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

Value drop_idle_movement(Node& node, Builder& /*b*/) {
  const bool only_resizes =
      node.as<Reshape>() != nullptr || node.as<Broadcast>() != nullptr || node.as<Pad>() != nullptr;
  return only_resizes && node.input(0).shape() == node.output().shape() ? node.input(0) : Value();
}

// Of two reshapes or two broadcasts, the second alone does the work of both.
template <class T>
Value skip_first_of_two(Node& node, Builder& b) {
  if (node.as<T>() == nullptr || node.input(0).made_by<T>() == nullptr) return {};
  return b.add(node.op(), node.input(0).node()->inputs());
}

Value merge_transposes(Node& node, Builder& b) {
  const auto* outer = node.as<Transpose>();
  if (outer == nullptr) return {};
  const auto* inner = node.input(0).made_by<Transpose>();
  if (inner == nullptr) return {};
  return b.transpose(node.input(0).node()->input(0),
                     permuted(inner->permutation, outer->permutation));
}

Value transpose_by_reshaping(Node& node, Builder& b) {
  const auto* transpose = node.as<Transpose>();
  if (transpose == nullptr || !keeps_order(node.input(0).shape(), transpose->permutation))
    return {};
  return reshaped(b, node.input(0), node.output().shape());
}

// For each axis of `merged`, the axes of `shape` that it joins, if it splits none of them.
std::optional<std::vector<Axes>> joined_axes(const Shape& shape, const Shape& merged) {
  std::vector<Axes> groups(merged.size());
  int axis = 0;
  for (size_t group = 0; group < merged.size(); ++group) {
    const bool is_last = group + 1 == merged.size();
    Dim size = 1;
    while (axis < std::ssize(shape) && (is_last || size != merged[group])) {
      size *= shape[axis];
      groups[group].push_back(axis++);
    }
    if (size != merged[group]) return std::nullopt;
  }
  return groups;
}

// Axes that are joined only to be transposed and parted again can be transposed as they are.
Value transpose_without_joining(Node& node, Builder& b) {
  if (node.as<Reshape>() == nullptr || node.input(0).use_count() != 1) return {};
  const auto* transpose = node.input(0).made_by<Transpose>();
  if (transpose == nullptr) return {};
  const Value merged = node.input(0).node()->input(0);
  if (merged.made_by<Reshape>() == nullptr || merged.rank() == 0) return {};
  const Value x = merged.node()->input(0);
  const auto groups = joined_axes(x.shape(), merged.shape());
  if (!groups) return {};

  Axes permutation;
  for (const Axes& group : permuted(*groups, transpose->permutation)) {
    permutation.insert(permutation.end(), group.begin(), group.end());
  }
  return reshaped(b, b.transpose(x, permutation), node.output().shape());
}

// The axes of `shape` in order, but with those of size 1 at the end.
Axes ones_last(const Shape& shape) {
  Axes axes;
  for (const bool is_one : {false, true}) {
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if ((shape[axis] == 1) == is_one) axes.push_back(axis);
    }
  }
  return axes;
}

// A reshape that only moves axes of size 1 can be part of the transpose that feeds it.
Value move_ones_by_transposing(Node& node, Builder& b) {
  if (node.as<Reshape>() == nullptr) return {};
  const Value x = node.input(0);
  const auto* transpose = x.made_by<Transpose>();
  const Shape& shape = node.output().shape();
  if (transpose == nullptr || x.use_count() != 1 || x.rank() != std::ssize(shape)) return {};

  const Axes moves = permuted(ones_last(x.shape()), inverse(ones_last(shape)));
  if (permuted(x.shape(), moves) != shape) return {};
  return b.transpose(x.node()->input(0), permuted(transpose->permutation, moves));
}

}  // namespace

Rules shapes() {
  return {drop_idle_movement,      skip_first_of_two<Reshape>, skip_first_of_two<Broadcast>,
          merge_transposes,        transpose_by_reshaping,     transpose_without_joining,
          move_ones_by_transposing};
}

}  // namespace kiln::rules
