#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graphkiln/tensor.h"

namespace graphkiln {

// What a model takes or gives under one name: a tensor, a sequence of tensors, a map, or none,
// which is an absent optional. An optional that is present is just its content.
class GRAPHKILN_API Value {
 public:
  Value(Tensor tensor);  // NOLINT(google-explicit-constructor)
  static Value sequence(std::vector<Tensor> tensors);
  // `keys` is a vector of strings or of I64, and `values` has a number for each. If `values` is a
  // matrix, each row is a map: so a classifier's ZipMap gives the probabilities of its classes.
  static Value map(Tensor keys, Tensor values);
  static Value none();

  bool is_tensor() const;
  bool is_sequence() const;
  bool is_map() const;
  bool is_none() const;

  // These share the elements, and throw an Error for a value of another kind.
  Tensor tensor() const;
  std::vector<Tensor> tensors() const;  // of a sequence
  Tensor map_keys() const;
  Tensor map_values() const;

 private:
  struct Impl;

  explicit Value(Impl impl);

  std::shared_ptr<const Impl> impl_;
};

struct NamedValue {
  std::string name;
  Value value;
};

// The inputs or the outputs of one run, in the order in which they were added.
class GRAPHKILN_API Values {
 public:
  Values() = default;
  Values(std::initializer_list<NamedValue> items) : items_(items) {}

  void add(std::string name, Value value);

  // These throw an Error if there is no such value.
  const Value& at(std::string_view name) const;
  const Value& at(size_t position) const;

  size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<NamedValue> items_;
};

}  // namespace graphkiln
