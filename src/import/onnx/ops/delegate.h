#pragma once

#include "import/onnx/registry.h"

// For operators that hand their inputs on, to another operator or to a composition.
namespace kiln::onnx {

// Input `index`, or null if it is left out.
inline Value optional_input(const Node& node, size_t index) {
  return node.has_input(index) ? node.input(index) : Value();
}

// What the newest operator `name` gives for the node's attributes and inputs.
inline Items import_as(std::string_view name, const Node& node, Builder& b,
                       std::string_view domain = "") {
  return find_operator(domain, name, kNewestOpset)->import(node, b);
}

}  // namespace kiln::onnx
