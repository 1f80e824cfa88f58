#include "graphkiln/value.h"

#include <array>
#include <variant>

#include "base/format.h"
#include "graphkiln/error.h"

namespace graphkiln {

struct Value::Impl {
  struct Map {
    Tensor keys;
    Tensor values;
  };

  std::variant<std::monostate, Tensor, std::vector<Tensor>, Map> content;

  template <class T>
  const T& get(std::string_view wanted) const {
    if (const T* found = std::get_if<T>(&content)) return *found;
    constexpr std::array kKinds = {"none", "a tensor", "a sequence", "a map"};
    throw Error(kiln::format("the value is {}, not {}", kKinds[content.index()], wanted));
  }
};

Value::Value(Impl impl) : impl_(std::make_shared<const Impl>(std::move(impl))) {}
Value::Value(Tensor tensor) : Value(Impl{std::move(tensor)}) {}
Value Value::sequence(std::vector<Tensor> tensors) { return Value(Impl{std::move(tensors)}); }
Value Value::none() { return Value(Impl{}); }

Value Value::map(Tensor keys, Tensor values) {
  if (keys.shape().size() != 1 || (keys.dtype() != DType::I64 && keys.dtype() != DType::String))
    throw Error("a map's keys must be a vector of strings or of i64");
  const std::vector<int64_t>& shape = values.shape();
  if (values.dtype() == DType::String || shape.empty() || shape.size() > 2 ||
      shape.back() != keys.shape()[0])
    throw Error("a map's values must be a number for each key, or rows of such");
  if (keys.cuda_device() || values.cuda_device()) throw Error("a map must be in the host's memory");
  return Value(Impl{Impl::Map{std::move(keys), std::move(values)}});
}

bool Value::is_tensor() const { return std::holds_alternative<Tensor>(impl_->content); }
bool Value::is_sequence() const { return !is_tensor() && !is_map() && !is_none(); }
bool Value::is_map() const { return std::holds_alternative<Impl::Map>(impl_->content); }
bool Value::is_none() const { return std::holds_alternative<std::monostate>(impl_->content); }

Tensor Value::tensor() const { return impl_->get<Tensor>("a tensor"); }
std::vector<Tensor> Value::tensors() const { return impl_->get<std::vector<Tensor>>("a sequence"); }
Tensor Value::map_keys() const { return impl_->get<Impl::Map>("a map").keys; }
Tensor Value::map_values() const { return impl_->get<Impl::Map>("a map").values; }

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
