#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "compose/strings.h"

namespace kiln::onnx {

// What an ONNX name stands for. The graph has only tensors, so the length of a sequence and the
// presence of an optional are settled during import. An optional that is present is its content.
class Item {
 public:
  enum class Kind : uint8_t { LeftOut, Tensor, Sequence, None, Strings, Map };

  Item() = default;
  Item(Value tensor);            // NOLINT(google-explicit-constructor): a null Value is left out
  Item(const Strings& strings);  // NOLINT(google-explicit-constructor)
  static Item map(const Item& keys, Value values);  // a matrix of values is a sequence of maps
  static Item sequence(Values elements) { return {Kind::Sequence, std::move(elements)}; }
  static Item none() { return {Kind::None, {}}; }  // an optional that is absent

  Kind kind() const { return kind_; }
  explicit operator bool() const { return kind_ != Kind::LeftOut; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }
  bool is_sequence() const { return kind_ == Kind::Sequence; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_strings() const { return kind_ == Kind::Strings; }
  bool is_map() const { return kind_ == Kind::Map; }

  // These throw an Error for an item of another kind.
  Value tensor() const;
  const Values& elements() const;
  Strings strings() const;
  Item map_keys() const;
  Value map_values() const;

  // The tensors in an item of any kind, and an item of the same kind that holds others.
  const Values& values() const { return values_; }
  Item with_values(Values values) const { return {kind_, std::move(values)}; }

 private:
  Item(Kind kind, Values values) : kind_(kind), values_(std::move(values)) {}

  Kind kind_ = Kind::LeftOut;
  Values values_;
};

using Items = std::vector<Item>;

inline Items to_items(const Values& values) { return {values.begin(), values.end()}; }

std::string describe(const Item& item);  // "a sequence of 3 tensors"

}  // namespace kiln::onnx
