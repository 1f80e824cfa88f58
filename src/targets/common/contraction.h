#pragma once

#include "ops/view.h"

namespace kiln {

// A batch of [depth, columns] matrices, each of whose indices may span several axes of the view.
struct RightOperand {
  View view;
  Axes batch_axes;
  Axes depth_axes;
  int column_axis;

  Dim batches() const { return element_count(permuted(view.shape, batch_axes)); }
  Dim depth() const { return element_count(permuted(view.shape, depth_axes)); }
  const Dim& columns() const { return view.shape[column_axis]; }
};

// A matmul or a convolution, as a batch of matrix products.
struct Contraction {
  // Where they lie in the result. With no batch axes, the matrices of a batch lie side by side
  // along the column axis, as the groups of a convolution do.
  Axes batch_axes;
  Axes row_axes;
  int column_axis;

  Dim rows;
  RightOperand right;
};

Contraction matmul_contraction(const Shape& result, const View& right);

// A row for each pixel. `depth_axes` are those of the weights, in the order of the sum.
Contraction conv_contraction(const Shape& result, View weights, int64_t groups, Axes depth_axes);

Axes pixel_axes(int rank);  // the batch axis and the spatial axes

}  // namespace kiln
