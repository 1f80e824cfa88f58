#pragma once

#include "compose/expr.h"

// Operations that choose elements by their values. See ops/selection.h for the order of elements.
namespace kiln {

struct Chosen {
  Value values;
  Value positions;
};

Chosen top_k(Builder& b, Value x, int axis, const Dim& k, bool largest, bool sorted = true);

// The coordinates of the elements that are not zero, as [count, rank].
Value non_zero(Builder& b, Value x);
// The slices along `axis` for which the vector `keep` is true. It may be shorter than the axis.
Value compress(Builder& b, Value x, Value keep, int axis);

// The slices along an axis that differ.
struct Distinct {
  Value values;
  Value first_positions;
  Value inverse;  // for each slice of the input, its place among the values
  Value counts;
};

Distinct unique(Builder& b, Value x, int axis, bool sorted, bool equal_nan = true);

// For each of `values` [rows, m], how many elements in its row of `sorted` [rows, n] lie below it
// or, if `after_equals`, not above it. A single row serves all.
Value search_sorted(Builder& b, Value sorted, Value values, bool after_equals);

// See NonMaxSuppression. The floats may be of any type, and `score_bar` may be null.
Value non_max_suppression(Builder& b, Value boxes, Value scores, const Dim& most,
                          Value overlap_limit, Value score_bar);

}  // namespace kiln
