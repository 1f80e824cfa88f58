#pragma once

#include <span>

#include "ir/op.h"
#include "ops/string_tensor.h"

// Primitives that find things among constant keys, by binary search. Each gives the i64 position of
// the last key that is equal, or the number of keys if none is.
//
// Their last operands are an index: the keys in an order of the primitive's own, then the position
// of each, and after those the position that stands for none.
namespace kiln {

// Finds each row, along the last axis, of its first operand. -0 equals 0, and a NaN any other.
struct FindRows {
  static Tensors index(const Tensor& keys);  // a matrix, of floats if the operand will be

  static constexpr std::string_view kName = "find_rows";
  void fields(Fields& /*f*/) const {}
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Finds each of the strings that its first two operands are.
struct FindStrings {
  static Tensors index(const StringTensor& keys);

  static constexpr std::string_view kName = "find_strings";
  void fields(Fields& /*f*/) const {}
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
