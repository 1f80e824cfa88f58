#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln::tf {

// Something other than a tensor that passes between nodes, such as the handle of a variable. It
// exists only during import.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string describe() const = 0;  // "the variable \"kernel\""
};

// What an output of a node stands for: a tensor, an object, or nothing.
class Item {
 public:
  Item() = default;
  Item(Value tensor) : tensor_(tensor) {}  // NOLINT(google-explicit-constructor)
  explicit Item(std::shared_ptr<Object> object) : object_(std::move(object)) {}

  explicit operator bool() const { return is_tensor() || object_ != nullptr; }
  bool is_tensor() const { return static_cast<bool>(tensor_); }
  Value tensor() const;  // throws an Error for anything else

  // The object, if it is a T, or else null.
  template <class T>
  T* as() const {
    return dynamic_cast<T*>(object_.get());
  }

  std::string describe() const;

 private:
  Value tensor_;
  std::shared_ptr<Object> object_;
};

using Items = std::vector<Item>;

inline Items to_items(const Values& values) { return {values.begin(), values.end()}; }

}  // namespace kiln::tf
