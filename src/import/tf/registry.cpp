#include "import/tf/registry.h"

#include <algorithm>
#include <map>

#include "import/tf/data_type.h"

namespace kiln::tf {
namespace {

using Family = Operators (*)();

constexpr Family kFamilies[] = {
    audio_operators,
    complex_operators,       //
    control_operators,       //
    list_operators,          //
    basic_operators,         //
    variable_operators,      //
    diagonal_operators,      //
    fourier_operators,       //
    fused_operators,         //
    image_operators,         //
    indexing_operators,      //
    linalg_operators,        //
    math_operators,          //
    movement_operators,      //
    nn_operators,            //
    quantization_operators,  //
    random_operators,        //
    recurrent_operators,     //
    reduction_operators,     //
    segment_operators,       //
    selection_operators,     //
    shape_operators,         //
    slice_operators,         //
    sparse_operators,        //
    suppression_operators,   //
    warp_operators,          //
    window_operators,        //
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

const Operator* find_complex_overload(const proto::Node& node) {
  static const Operators overloads = complex_overloads();
  if (!has_complex_type(node)) return nullptr;
  const auto found = std::ranges::find(overloads, node.op, &Operator::name);
  return found != overloads.end() ? &*found : nullptr;
}

Items import_as(std::string_view name, const Node& node, Builder& b) {
  const Operator* op = find_operator(name);
  if (op == nullptr) fail("the operator {} is not supported", name);
  return op->import(node, b);
}

std::vector<std::string_view> operator_names() {
  std::vector<std::string_view> names;
  for (const auto& entry : registry()) names.push_back(entry.first);
  return names;
}

}  // namespace kiln::tf
