#include "graphkiln/value.h"

#include <array>
#include <variant>

#include "base/format.h"
#include "graphkiln/error.h"

namespace graphkiln {

struct Value::Impl {
  std::variant<std::monostate, Tensor, std::vector<Tensor>> content;

  template <class T>
  const T& get(std::string_view wanted) const {
    if (const T* found = std::get_if<T>(&content)) return *found;
    constexpr std::array kKinds = {"none", "a tensor", "a sequence"};
    throw Error(kiln::format("the value is {}, not {}", kKinds[content.index()], wanted));
  }
};

Value::Value(Impl impl) : impl_(std::make_shared<const Impl>(std::move(impl))) {}
Value::Value(Tensor tensor) : Value(Impl{std::move(tensor)}) {}
Value Value::sequence(std::vector<Tensor> tensors) { return Value(Impl{std::move(tensors)}); }
Value Value::none() { return Value(Impl{}); }

bool Value::is_tensor() const { return std::holds_alternative<Tensor>(impl_->content); }
bool Value::is_sequence() const { return !is_tensor() && !is_none(); }
bool Value::is_none() const { return std::holds_alternative<std::monostate>(impl_->content); }

Tensor Value::tensor() const { return impl_->get<Tensor>("a tensor"); }
std::vector<Tensor> Value::tensors() const { return impl_->get<std::vector<Tensor>>("a sequence"); }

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
