#pragma once

#include "ir/graph.h"

// Values that come from no input, and the bridges between tensors and sizes.
namespace kiln {

struct Constant {
  Tensor value;

  static constexpr std::string_view kName = "constant";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// A small tensor whose elements are sizes: what shape arithmetic folds to. Any dtype may hold them.
struct DimTensor {
  DType dtype;
  Sizes sizes;
  Shape elements;

  static constexpr std::string_view kName = "dims";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// The i64 vector 0, 1, ..., count - 1.
struct Iota {
  Dim count;

  static constexpr std::string_view kName = "iota";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Gives each element of its integer input to one symbol. It has no result.
struct Bind {
  Shape symbols;

  static constexpr std::string_view kName = "bind";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return symbols; }
};

const Tensor* constant_of(Value value);  // null unless a Constant made it

// The value of a constant that has exactly one element.
std::optional<double> scalar_of(Value value);

}  // namespace kiln
