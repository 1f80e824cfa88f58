#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "compose/strings.h"
#include "import/onnx/sequence.h"

namespace kiln::onnx {

// What an ONNX name stands for. The graph has only tensors, so the presence of an optional is
// settled during import. An optional that is present is its content.
class Item {
 public:
  enum class Kind : uint8_t { LeftOut, Tensor, Variant, Sequence, None, Strings, Map };

  Item() = default;
  Item(Value tensor);            // NOLINT(google-explicit-constructor): a null Value is left out
  Item(const Strings& strings);  // NOLINT(google-explicit-constructor)
  Item(Sequence sequence);       // NOLINT(google-explicit-constructor)
  explicit Item(const Variant& variant);            // a tensor, if it is plain
  static Item map(const Item& keys, Value values);  // a matrix of values is a sequence of maps
  static Item none() { return {Kind::None, {}}; }   // an optional that is absent

  Kind kind() const { return kind_; }
  explicit operator bool() const { return kind_ != Kind::LeftOut; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }
  bool is_variant() const { return kind_ == Kind::Variant; }
  bool is_sequence() const { return kind_ == Kind::Sequence; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_strings() const { return kind_ == Kind::Strings; }
  bool is_map() const { return kind_ == Kind::Map; }

  // These throw an Error for an item of another kind, but tensor() NeedsFixedRank for a variant.
  Value tensor() const;
  Variant variant() const;  // of a plain tensor too
  const Sequence& sequence() const;
  Strings strings() const;
  Item map_keys() const;
  Value map_values() const;

  // The tensors in an item of any kind, and an item of the same kind that holds others.
  const Values& values() const { return values_; }
  Item with_values(Values values) const;

 private:
  Item(Kind kind, Values values) : kind_(kind), values_(std::move(values)) {}

  Kind kind_ = Kind::LeftOut;
  Values values_;
  Sequence sequence_;
};

using Items = std::vector<Item>;

inline Items to_items(const Values& values) { return {values.begin(), values.end()}; }

std::string describe(const Item& item);  // "a sequence of 3 tensors"

}  // namespace kiln::onnx
