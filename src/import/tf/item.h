#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compose/variant.h"

namespace kiln::tf {

// Something other than a tensor that passes between nodes, such as the handle of a variable. It
// exists only during import.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string describe() const = 0;  // "the variable \"kernel\""
};

// What an output of a node stands for: a tensor, a variant, an object, or nothing.
class Item {
 public:
  Item() = default;
  Item(Value tensor) : tensor_(tensor) {}  // NOLINT(google-explicit-constructor)
  explicit Item(Variant tensor) : tensor_(std::move(tensor)) {}
  explicit Item(std::shared_ptr<Object> object) : object_(std::move(object)) {}

  explicit operator bool() const { return tensor_.cases[0] || object_ != nullptr; }
  bool is_tensor() const { return tensor_.is_plain() && tensor_.cases[0]; }
  bool is_variant() const { return !tensor_.is_plain(); }
  Value tensor() const;  // throws NeedsFixedRank for a variant, and an Error for anything else
  const Variant& variant() const { return tensor_; }  // of a plain tensor too

  // The object, if it is a T, or else null.
  template <class T>
  T* as() const {
    return dynamic_cast<T*>(object_.get());
  }

  std::string describe() const;

 private:
  Variant tensor_;
  std::shared_ptr<Object> object_;
};

using Items = std::vector<Item>;

inline Items to_items(const Values& values) { return {values.begin(), values.end()}; }

}  // namespace kiln::tf
