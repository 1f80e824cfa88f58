#pragma once

#include "ir/op.h"

// Primitives that choose elements by their values, and give their positions as i64.
//
// They order numbers as usual, with -0 equal to 0, and NaN equal to itself and above all others.
// A `count` is the new symbol that the op binds, or a constant if only one value is possible.
namespace kiln {

// The positions of the `k` largest or smallest elements along `axis`, best first. Equal elements
// keep their order, so with all of the axis this is a stable sort.
struct TopK {
  int axis;
  Dim k;
  bool largest;
  bool sorted = true;  // if not, some of the axis comes in the order of a heap

  static constexpr std::string_view kName = "top_k";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// The coordinates of the true elements of a Bool tensor, in row-major order, as [count, rank].
struct NonZero {
  Dim count;

  static constexpr std::string_view kName = "non_zero";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const;
};

// Groups the equal rows of a matrix. The groups are in rising order if `sorted`, and otherwise in
// order of appearance. Results: the first row of each group, the group of each row, and the size of
// each group.
struct Unique {
  Dim count;
  bool sorted;
  bool equal_nan = true;  // if not, each row that holds a NaN is a group of its own

  static constexpr std::string_view kName = "unique";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const;
};

// For each image and class, goes through the boxes from the highest score down and keeps up to
// `most`, skipping any whose intersection over union with a kept one exceeds a limit.
//
// Inputs, all f32: the boxes [images, n, 4], each as two opposite corners; the scores
// [images, classes, n]; the scalar limit; and optionally a scalar that a score must exceed.
// The result is [count, 3], with the image, class and box of each that is kept.
struct NonMaxSuppression {
  Dim count;
  Dim most;

  static constexpr std::string_view kName = "non_max_suppression";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const;
};

}  // namespace kiln
