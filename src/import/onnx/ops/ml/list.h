#pragma once

#include <variant>

#include "compose/expr.h"
#include "import/onnx/node.h"
#include "ops/string_tensor.h"

namespace kiln::onnx::ml {

// The numbers or strings of an attribute, as a vector.
using List = std::variant<Tensor, StringTensor>;

List list_in(const StoredTensor& stored);

// Whichever of the attributes `stem`_ints, _int64s, _floats, _strings and _tensor has elements.
List list_called(const Node& node, const std::string& stem);

int64_t length_of(const List& list);
Item constant_of_list(Builder& b, const List& list);

// The position of each element among `keys`, or their number if it is none of them.
Expr position_among(Builder& b, const Item& x, const List& keys);

}  // namespace kiln::onnx::ml
