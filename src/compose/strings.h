#pragma once

#include <string>
#include <vector>

#include "ops/builder.h"
#include "ops/string_tensor.h"

// Tensors of strings in a graph, and finding things among constant keys.
namespace kiln {

// See ops/string_tensor.h. Whatever moves the spans moves the strings.
struct Strings {
  Value spans;
  Value pool;

  Strings with_spans(Value moved) const { return {moved, pool}; }
};

StringTensor string_list(const std::vector<std::string>& strings);  // a vector
Strings constant_strings(Builder& b, const StringTensor& strings);

// list[indices], for a vector.
Strings take(Builder& b, const Strings& list, Value indices);

// The same strings in one pool, so that their spans can be mixed.
std::vector<Strings> in_one_pool(Builder& b, std::vector<Strings> parts);

Dim new_pool_size(Builder& b);  // for a primitive to bind

// These broadcast.
Strings concatenated(Builder& b, const Strings& x, const Strings& y);
Value equal_strings(Builder& b, const Strings& x, const Strings& y);

// Where each string, or each row along the last axis, is among the keys: see ops/lookup.h.
Value find_strings(Builder& b, const Strings& x, const StringTensor& keys);
Value find_rows(Builder& b, Value x, const Tensor& keys);

}  // namespace kiln
