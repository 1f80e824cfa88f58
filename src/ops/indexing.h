#pragma once

#include <optional>

#include "ir/op.h"
#include "ops/reduce.h"

// Primitives that read or write at positions which other tensors give.
namespace kiln {

// Inputs: the data, then one i32 or i64 index tensor for each of `axes`, all of one rank.
//
//   result[i] = data[i, with i[axes[k]] replaced by index_k[i]]
//
// The index tensors, and the data on its other axes, broadcast as Pointwise operands do.
// A negative index counts from the end, and one that is out of range fails the run.
struct Gather {
  Axes axes;

  static constexpr std::string_view kName = "gather";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Inputs: the data, the updates, then one i32 or i64 index tensor for each of `axes`, all of one
// rank. The result is the data, and then, for each i of the updates in row-major order,
//
//   result[i, with i[axes[k]] replaced by index_k[i]] = updates[i]
//
// With a reduction, the update is combined with what is there. The index tensors broadcast to the
// updates, which on the other axes are no larger than the data. Indices count as in Gather.
struct Scatter {
  Axes axes;
  std::optional<Reduction> reduction;

  static constexpr std::string_view kName = "scatter";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Resamples each of `axes` through tables, which leaves coordinate conventions to compose/resize.
// Inputs: the data, then for each axis an i32 table [new size, taps] of positions, which are in
// range, and, if `weighted`, a table of as many weights in the data's float type. A new element
// is the weighted sum of its taps. Without weights there is one tap, and any type will do.
struct Resize {
  Axes axes;
  bool weighted;

  static constexpr std::string_view kName = "resize";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
