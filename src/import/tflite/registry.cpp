#include "import/tflite/registry.h"

#include <map>

#include "import/tf/registry.h"

namespace kiln::tflite {
namespace {

using Registry = std::map<std::string, Operator, std::less<>>;

const Registry& registry() {
  static const Registry all = [] {
    Registry entries;
    for (const auto family :
         {control_operators, detection_operators, math_operators, movement_operators,
          product_operators, recurrent_operators, window_operators}) {
      for (const Operator& op : family()) entries.emplace(op.name, op);
    }
    for (const std::string_view name : tf::operator_names()) {
      entries.emplace(format("{}{}", kFlex, name),
                      Operator{name, TensorFlow{name}, {}, Operands::Stored});
    }
    return entries;
  }();
  return all;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = registry().find(name);
  return found != registry().end() ? &found->second : nullptr;
}

std::vector<std::string_view> operator_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, op] : registry()) {
    if (!is_flex(name)) names.push_back(name);
  }
  return names;
}

}  // namespace kiln::tflite
