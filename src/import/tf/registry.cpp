#include "import/tf/registry.h"

#include <map>

namespace kiln::tf {
namespace {

using Family = Operators (*)();

constexpr Family kFamilies[] = {
    audio_operators,
    control_operators,      //
    list_operators,         //
    basic_operators,        //
    variable_operators,     //
    diagonal_operators,     //
    image_operators,        //
    indexing_operators,     //
    linalg_operators,       //
    math_operators,         //
    movement_operators,     //
    nn_operators,           //
    random_operators,       //
    recurrent_operators,    //
    reduction_operators,    //
    segment_operators,      //
    selection_operators,    //
    shape_operators,        //
    slice_operators,        //
    suppression_operators,  //
    window_operators,       //
};

using Registry = std::map<std::string_view, Operator>;

const Registry& registry() {
  static const Registry all = [] {
    Registry entries;
    for (const Family family : kFamilies) {
      for (const Operator& op : family()) entries.emplace(op.name, op);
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
  for (const auto& entry : registry()) names.push_back(entry.first);
  return names;
}

}  // namespace kiln::tf
