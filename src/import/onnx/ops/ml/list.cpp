#include "import/onnx/ops/ml/list.h"

#include <algorithm>

#include "compose/shapes.h"
#include "compose/strings.h"

namespace kiln::onnx::ml {

List list_in(const StoredTensor& stored) {
  const auto flat = [](const Tensor& x) { return x.reshaped({x.count()}); };
  if (!stored.strings) return flat(stored.get());
  return StringTensor{flat(stored.strings->spans), stored.strings->pool};
}

int64_t length_of(const List& list) {
  const auto* strings = std::get_if<StringTensor>(&list);
  return (strings != nullptr ? strings->spans : std::get<Tensor>(list)).count();
}

List list_called(const Node& node, const std::string& stem) {
  std::vector<List> lists;
  for (const auto& name : {stem + "_ints", stem + "_int64s"}) {
    if (node.has(name)) lists.emplace_back(integer_vector(node.integers(name)));
  }
  if (const auto name = stem + "_floats"; node.has(name))
    lists.emplace_back(float_vector(node.reals(name)));
  if (const auto name = stem + "_strings"; node.has(name))
    lists.emplace_back(string_list(node.texts(name)));
  if (const auto name = stem + "_tensor"; node.has(name))
    lists.push_back(list_in(node.stored(name)));
  if (lists.empty()) fail("an attribute \"{}_...\" is missing", stem);
  const auto is_used = [](const List& list) { return length_of(list) > 0; };
  if (std::ranges::count_if(lists, is_used) > 1) fail("it has two attributes \"{}_...\"", stem);
  return std::ranges::max(lists, {}, length_of);
}

Item constant_of_list(Builder& b, const List& list) {
  if (const auto* strings = std::get_if<StringTensor>(&list)) return constant_strings(b, *strings);
  return b.constant(std::get<Tensor>(list));
}

Expr position_among(Builder& b, const Item& x, const List& keys) {
  if (const auto* strings = std::get_if<StringTensor>(&keys))
    return {b, find_strings(b, x.strings(), *strings)};
  const Value rows = unsqueeze(b, x.tensor(), {x.tensor().rank()});
  return {b, find_rows(b, rows, std::get<Tensor>(keys).reshaped({length_of(keys), 1}))};
}

}  // namespace kiln::onnx::ml
