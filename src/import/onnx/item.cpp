#include "import/onnx/item.h"

#include "base/error.h"

namespace kiln::onnx {

Item::Item(Value tensor) {
  if (tensor) *this = {Kind::Tensor, {tensor}};
}

Item::Item(const Strings& strings) : Item(Kind::Strings, {strings.spans, strings.pool}) {}

Item::Item(Sequence sequence)
    : kind_(Kind::Sequence), values_(sequence.tensors()), sequence_(std::move(sequence)) {}

Item::Item(const Variant& variant) : Item(variant.cases[0]) {
  if (variant.is_plain()) return;
  *this = {Kind::Variant, variant.cases};
  values_.insert(values_.end(), variant.flags.begin(), variant.flags.end());
}

Item Item::map(const Item& keys, Value values) {
  Values all = keys.values();
  all.insert(all.begin(), values);
  return {Kind::Map, std::move(all)};
}

Value Item::tensor() const {
  if (is_variant()) throw NeedsFixedRank{};
  if (!is_tensor()) fail("expected a tensor, but got {}", describe(*this));
  return values_[0];
}

Variant Item::variant() const {
  if (!is_variant()) return tensor();
  const auto flags = values_.begin() + std::ssize(values_) / 2;
  return {{values_.begin(), flags}, {flags, values_.end()}};
}

const Sequence& Item::sequence() const {
  if (!is_sequence()) fail("expected a sequence, but got {}", describe(*this));
  return sequence_;
}

Strings Item::strings() const {
  if (!is_strings()) fail("expected strings, but got {}", describe(*this));
  return {values_[0], values_[1]};
}

Item Item::map_keys() const {
  map_values();
  return {values_.size() == 2 ? Kind::Tensor : Kind::Strings, {values_.begin() + 1, values_.end()}};
}

Value Item::map_values() const {
  if (!is_map()) fail("expected a map, but got {}", describe(*this));
  return values_[0];
}

Item Item::with_values(Values values) const {
  return is_sequence() ? Item(sequence_.holding(values)) : Item(kind_, std::move(values));
}

std::string describe(const Item& item) {
  switch (item.kind()) {
    case Item::Kind::Tensor: return "a tensor " + to_string(item.tensor().type());
    case Item::Kind::Variant: return "a tensor whose rank depends on data";
    case Item::Kind::Sequence: {
      const Dim count = item.sequence().length();
      return format("a sequence of {} tensor{}", to_string(count), count == 1 ? "" : "s");
    }
    case Item::Kind::None: return "an absent optional";
    case Item::Kind::Strings: return "strings " + to_string(item.values()[0].shape());
    case Item::Kind::Map: return item.map_values().rank() == 1 ? "a map" : "a sequence of maps";
    default: return "nothing";
  }
}

}  // namespace kiln::onnx
