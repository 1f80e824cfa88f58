#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "import/common/stored_tensor.h"

namespace kiln {

// A node of any format, as its importer sees it. Asking for something that is required and missing,
// or of the wrong kind, throws an Error that says so.
template <class Proto, class Item>
class BasicNode {
 public:
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }

  // For inputs that may be other than tensors.
  const Item& item(size_t index) const {
    if (!has_input(index)) fail("input {} is missing", index);
    return inputs_[index];
  }
  const std::vector<Item>& items() const { return inputs_; }  // with those that are left out

  // Attributes. One that has no `otherwise` is required.
  bool has(std::string_view name) const { return proto_.attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const {
    return otherwise && !has(name) ? *otherwise : attribute<int64_t>(name, "an integer");
  }
  double real(std::string_view name, std::optional<double> otherwise = {}) const {
    return otherwise && !has(name) ? *otherwise : attribute<float>(name, "a float");
  }
  std::string text(std::string_view name, const std::optional<std::string>& otherwise = {}) const {
    return otherwise && !has(name) ? *otherwise : attribute<std::string>(name, "a string");
  }
  Tensor tensor(std::string_view name) const {
    return attribute<StoredTensor>(name, "a tensor").get();
  }

  // The meaning of a text attribute. The first option is the default.
  template <class T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> options) const {
    const std::string given = text(name, std::string(options.begin()->first));
    for (const auto& [spelling, meaning] : options) {
      if (spelling == given) return meaning;
    }
    fail(R"(attribute "{}" is "{}", but must be one of {})", name, given,
         join(options, [](const auto& option) { return option.first; }));
  }

 protected:
  BasicNode(const Proto& proto, std::vector<Item> inputs)
      : proto_(proto), inputs_(std::move(inputs)) {}

  template <class T>
  const T& attribute(std::string_view name, std::string_view kind) const {
    const auto found = proto_.attributes.find(name);
    if (found == proto_.attributes.end()) fail("attribute \"{}\" is missing", name);
    const T* value = std::get_if<T>(&found->second);
    if (value == nullptr) fail("attribute \"{}\" must be {}", name, kind);
    return *value;
  }

  const Proto& proto_;
  std::vector<Item> inputs_;
};

}  // namespace kiln
