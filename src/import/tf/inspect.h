#pragma once

#include "import/tf/proto.h"

namespace kiln::tf {

// The attribute, if the node has it and it is a T, or else null.
template <class T>
const T* find_attribute(const proto::Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
}

inline bool is_placeholder(const proto::Node& node) {
  return node.op == "Placeholder" || node.op == "PlaceholderV2";
}

// Its outputs are its first input, whatever that holds.
inline bool forwards_input(const proto::Node& node) {
  return node.op == "Identity" || node.op == "Switch" || node.op == "Enter";
}

// Reading a checkpoint gives these nodes the attribute "value".
inline bool is_variable(const proto::Node& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
}

}  // namespace kiln::tf
