#include "graphkiln/value.h"

#include "base/format.h"
#include "graphkiln/error.h"

namespace graphkiln {

struct Value::Impl {
  Tensor tensor;
};

Value::Value(Tensor tensor) : impl_(std::make_shared<const Impl>(Impl{std::move(tensor)})) {}

Tensor Value::tensor() const { return impl_->tensor; }

void Values::add(std::string name, Value value) {
  items_.push_back({std::move(name), std::move(value)});
}

const Value& Values::at(std::string_view name) const {
  for (const NamedValue& item : items_) {
    if (item.name == name) return item.value;
  }
  throw Error(kiln::format("there is no value \"{}\" among [{}]", name,
                           kiln::join(items_, [](const NamedValue& item) { return item.name; })));
}

const Value& Values::at(size_t position) const {
  if (position < size()) return items_[position].value;
  throw Error(kiln::format("there is no value at position {}, among {}", position, size()));
}

}  // namespace graphkiln
