#pragma once

#include <string_view>

#include "ir/op.h"

// What type rules have in common. Each rejects only what is provably wrong, and names `op`.
namespace kiln {

void expect_operands(std::string_view op, const Types& inputs, size_t count);
void expect_same_dtype(std::string_view op, const Type& a, const Type& b);
void expect_number(std::string_view op, const Type& x);      // arithmetic, and not Bool
void expect_arithmetic(std::string_view op, const Type& x);  // not storage-only

// An attribute, `what`, must have an entry for each of `rank` axes.
void expect_entries(std::string_view op, std::string_view what, size_t entries, int rank);
void expect_distinct_axes(std::string_view op, const Axes& axes, const Type& x);
// Each axis of `x` has the size in `shape` or, if it `broadcasts`, size 1.
void expect_shape(std::string_view op, const Type& x, const Shape& shape, bool broadcasts = false);
void expect_not_negative(std::string_view op, std::string_view what, const Shape& sizes);

bool may_agree(const Dim& a, const Dim& b);
// Of two spellings of one size: a constant, else the first.
const Dim& plainer(const Dim& a, const Dim& b);

Types types_of(const Tensors& tensors);
Shape bound(const Shape& shape, const Evaluation& e);  // with the sizes of this run

// The result of `e`, which must have the type `expected`.
Tensor& output_of_type(const Type& expected, Evaluation& e);

// The result of `e`, once the type rule has accepted the operands' actual sizes. With nothing
// symbolic left the rule decides everything, so an evaluation needs no size checks of its own.
// The attributes of `op` must be bound.
template <class T>
Tensor& checked_output(const T& op, Evaluation& e) {
  return output_of_type(op.infer(types_of(e.inputs())).front(), e);
}

}  // namespace kiln
