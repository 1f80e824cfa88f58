#pragma once

#include "ir/op.h"

// Primitives that move elements without looking at them.
namespace kiln {

struct Reshape {
  Shape shape;

  static constexpr std::string_view kName = "reshape";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Axis i of the result is axis permutation[i] of the input.
struct Transpose {
  Axes permutation;

  static constexpr std::string_view kName = "transpose";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Keeps the rank. Each size of the input is that of `shape`, or is 1, if only at run time.
struct Broadcast {
  Shape shape;

  static constexpr std::string_view kName = "broadcast";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// On each axis, element i of the result is element start + i * step of the input, which exists.
struct Slice {
  Shape start;
  Sizes step;  // not zero; may be negative
  Shape shape;

  static constexpr std::string_view kName = "slice";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

struct Concat {
  int axis;

  static constexpr std::string_view kName = "concat";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Surrounds input 0 with input 1, a scalar. No amount is negative.
struct Pad {
  Shape before;
  Shape after;

  static constexpr std::string_view kName = "pad";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
